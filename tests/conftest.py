import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from benchmarks import shared_data

if "PYTEST_XDIST_WORKER" in os.environ:  # the other cores are taken
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if not shutil.which(program):
                (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


@pytest.fixture(scope="session")
def shared():
    if not shared_data.DATA.is_dir():
        pytest.skip(shared_data.ABSENT)
    return shared_data.DATA


@pytest.fixture(scope="session")
def real_mammograms(shared):
    return shared_data.real_mammograms()


@pytest.fixture(scope="session")
def real_mris(shared):
    return shared_data.real_mris()
