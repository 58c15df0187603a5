import pytest

from engine.mri.measure import measure_mri
from engine.options import Options
from engine.study import read_studies
from training.phantoms.identity import write
from training.phantoms.mri import field_of_view, scan


@pytest.fixture(scope="session")
def phantom():
    """One cancer, in the left breast."""
    return scan(4, grid=field_of_view(spacing_mm=(5.0, 2.5, 2.5)), times_s=(0, 90, 270))


@pytest.fixture(scope="session")
def study(phantom, tmp_path_factory):
    return read_studies(write(phantom.datasets(), tmp_path_factory.mktemp("exam")))[0]


@pytest.fixture(scope="session")
def mri(study):
    return measure_mri(study, Options())
