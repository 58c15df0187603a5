import shutil
from functools import cache
from statistics import stdev

import numpy as np
import pydicom
import pytest
import torch
from scipy import ndimage

from benchmarks.texture_bundle import fit_bundle
from engine.mammography.measure import measure_mammogram
from engine.mammography.texture.card import Geometry
from engine.mammography.texture.fast import FastEnsemble
from engine.mammography.texture.framing import frame_view
from engine.mammography.texture.model import load_networks
from engine.options import Options
from engine.study import read_studies
from tests.engine.encodings import CODECS, PROGRAMS, transcode
from tests.engine.mammography.exams import L_MLO, WAYS, phantom, study_in, study_of, with_pixels

EXAM = "nyu-gmic"


@cache
def measured(path):
    return measure_mammogram(read_studies([path])[0], Options())


@pytest.mark.parametrize(
    ("name", "views", "categories"),
    [
        ("nyu-density", 4, "ab"),  # its publishers' models say b
        ("nyu-gmic", 4, "cd"),
        ("rsna-10006", 3, "bc"),
        ("rsna-10008", 4, "cd"),
        ("rsna-10011", 4, "bc"),
    ],
)
def test_every_view_of_a_real_exam_is_used_and_its_breasts_agree(real_mammograms, name, views, categories):
    """The categories are model-labelled from the pictures; none of these exams has a radiologist's grade."""
    found = measured(real_mammograms / name)
    assert (len(found.views), found.left_out) == (views, ())
    assert found.category in categories
    left, right = found.breast_density_pct.values()
    assert left == pytest.approx(right, abs=10)
    assert all(each.pectoral.mean() > 0.04 for each in found.views if each.view.projection == "MLO")


@pytest.mark.parametrize("name", ["nyu-density", "nyu-gmic"])
def test_a_raw_view_made_from_a_real_one_has_much_the_same_density(real_mammograms, tmp_path, name):
    shown = measured(real_mammograms / name).views[L_MLO]
    view, image = shown.view, phantom("raw")[L_MLO]
    depth_mm = view.spacing_mm * ndimage.distance_transform_edt(view.breast)
    thickness = np.sqrt(1 - (1 - (depth_mm / 18).clip(0, 1)) ** 2)
    exposure = np.exp(-thickness * (2.2 + 1.3 * view.image))
    pixels = np.rint(14000 * np.pad(exposure, ((0, 40), (0, 80)), constant_values=1))
    raw = with_pixels(image, pixels, ImagerPixelSpacing=[view.spacing_mm] * 2)
    found = measure_mammogram(study_of([raw], tmp_path), Options())
    assert found.percent_density == pytest.approx(shown.percent_density, abs=7)


def test_a_real_film_has_no_areas_and_much_the_same_density_in_two_lossy_codecs(shared):
    [film], [twin] = (measured(shared / f"mammo/nema-wg04/MG1_{name}.dcm").views for name in ("J2KI", "JPLY"))
    assert (film.view.name, film.dense_area_cm2) == ("L MLO", None)
    assert twin.percent_density == pytest.approx(film.percent_density, abs=0.5)


@pytest.fixture(scope="module")
def logit_of(tmp_path_factory):
    """A woman's mean logit in one full-size network."""

    bundle = fit_bundle(tmp_path_factory.mktemp("models") / "texture", Geometry())
    network = FastEnsemble([next(load_networks(bundle))], Geometry().shape, torch.device("cpu"))

    def logit(mammogram):
        frames = [frame_view(each.view, Geometry()).pixels for each in mammogram.views]
        return float(network(torch.stack(frames)).mean())

    return cache(logit)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_a_real_exam_saved_another_way_gives_the_same_result(real_mammograms, logit_of, tmp_path, way):
    images = [WAYS[way](pydicom.dcmread(path)) for path in (real_mammograms / EXAM).iterdir()]
    found, expected = (
        measure_mammogram(study_of(images, tmp_path), Options()),
        measured(real_mammograms / EXAM),
    )
    assert len(found.views) == 4
    assert found.percent_density == pytest.approx(expected.percent_density, abs=0.5)
    spread = stdev(logit_of(measured(folder)) for folder in real_mammograms.iterdir())
    moved = abs(logit_of(found) - logit_of(expected)) / spread
    print(f"{way}: {found.percent_density - expected.percent_density:+.3f} points, {moved:.4f} of the spread")
    assert moved < 0.1


@pytest.mark.slow
@pytest.mark.needs(*PROGRAMS)
@pytest.mark.parametrize("codec", CODECS)
def test_a_real_exam_in_a_lossless_codec_gives_an_identical_result(real_mammograms, tmp_path, codec):
    paths = list(shutil.copytree(real_mammograms / EXAM, tmp_path / EXAM).iterdir())
    for path in paths:
        transcode(path, codec)
    found, expected = measure_mammogram(study_in(paths), Options()), measured(real_mammograms / EXAM)
    assert found.percent_density == expected.percent_density
    for each, same in zip(found.views, expected.views, strict=True):
        assert (each.view.image == same.view.image).all()
