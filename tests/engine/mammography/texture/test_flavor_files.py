import numpy as np
import pydicom
import pytest
from PIL import Image
from typer.testing import CliRunner

from engine.errors import InputError
from engine.mammography.reading import read_views
from engine.mammography.texture.flavor_files import write_flavors
from engine.study import read_studies
from node.commands.app import app
from tests.engine.mammography.texture.exams import CPU, dicom_errors
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram


@pytest.fixture(scope="module")
def raw():
    return mammogram(2, look="raw", spacing_mm=1)[:2]


@pytest.fixture(scope="module")
def out(raw, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flavors")
    write([*raw, mammogram(3)[0]], folder / "in")
    result = CliRunner().invoke(app, ["flavorize", str(folder / "in"), "--out", str(folder / "out")])
    assert "Files passed over: 1. Only For Processing" in result.stdout
    return folder / "out"


def test_each_raw_view_comes_in_seven_different_flavors_at_its_own_size_and_orientation(raw, out):
    views = [pydicom.dcmread(path) for path in out.glob("flavor-*/*.dcm")]
    assert len({view.SOPInstanceUID for view in views}) == len({view.PixelData for view in views}) == 14
    sources = {source.SOPInstanceUID: source.pixel_array for source in raw}
    for view in views:
        source = sources[view.SourceImageSequence[0].ReferencedSOPInstanceUID]
        assert view.PresentationIntentType == "FOR PRESENTATION"
        assert np.mean((view.pixel_array > 0) == (source < 0.9 * np.median(source))) > 0.98
    assert Image.open(out / "contact-sheet.png").size == (8 * 240, 28 + 2 * 360)


def test_a_flavor_is_read_as_a_device_of_its_own(out):
    (study,) = read_studies([out / "flavor-7"])
    assert {view.device for view in read_views(study, CPU).views} == {"breastrisk phantom Raw flavor 7"}


@pytest.mark.needs("dciodvfy")
def test_the_files_are_valid(out):
    assert [dicom_errors(path) for path in out.glob("flavor-1/*.dcm")] == [[], []]


def test_no_raw_view_is_an_error(tmp_path):
    with pytest.raises(InputError, match="No raw mammogram"):
        write_flavors(write(mammogram(3), tmp_path), tmp_path / "out", CPU)
