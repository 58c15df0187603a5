"""The real exams, as they came and as another site might have taken or stored them."""

import numpy as np
import pytest

from benchmarks.mri_exams import CHANGES, NAMES, cut, measured, real_exam, reduced
from benchmarks.mri_regions import against_a_warped_copy, lesion_error_mm
from engine.mri.measure import measure_mri
from engine.options import Options
from engine.study import read_studies
from engine.terms import Side
from tests.engine.mri.storing import WAYS, WAYS_WITHOUT_TIMES

# By the overlays: the clock position, and how far back the breast's tissue ends, in LPS millimetres.
SEEN = {"duke-153-slab": (8, 20), "ispy1-1002": (11, 15), "ucsf-br-06": (3, 15), "ucsf-br-08": (None, 45)}


@pytest.mark.parametrize("name", NAMES)
def test_the_known_lesion_is_its_breasts_first_region_and_none_lies_behind_the_breast(real_mris, name):
    [study] = read_studies([real_mris / name])
    mri, exam, (clock, back_mm) = measure_mri(study, Options()), real_exam(name), SEEN[name]
    assert lesion_error_mm(mri, exam) < 3
    assert mri.breasts[exam.side].regions[0].clock_position == clock
    for breast in mri.breasts.values():
        assert breast.dynamic.fat_saturated
        assert all(region.centre_lps_mm[1] < back_mm for region in breast.regions)


@pytest.mark.slow
@pytest.mark.parametrize("way", [*WAYS, *WAYS_WITHOUT_TIMES])
def test_every_way_of_storing_gives_the_same_first_region(real_mris, way):
    exam = real_exam("ispy1-1002")
    assert lesion_error_mm(measured((WAYS | WAYS_WITHOUT_TIMES)[way](exam)), exam) < 1


@pytest.mark.slow
def test_left_and_right_as_separate_series_give_the_same_first_region(real_mris):
    exam = real_exam("duke-153-slab")
    midline_mm = -exam.lesion_lps_mm[0]
    right = cut(exam, lambda left, back, up: left < midline_mm).datasets(series_number=10)
    left = cut(exam, lambda left, back, up: left >= midline_mm).datasets(series_number=20)
    mri = measured(left + right)
    assert lesion_error_mm(mri, exam) < 1
    assert mri.breasts[Side.LEFT].regions == ()


@pytest.mark.parametrize(
    "change", [pytest.param(name, marks=[pytest.mark.slow] * (i % 2 == 0)) for i, name in enumerate(CHANGES)]
)
def test_the_lesion_stays_first_however_the_exam_was_taken(real_mris, change):
    exam = CHANGES[change](reduced(real_exam("ispy1-1002"), 1.5))
    assert lesion_error_mm(exam.measured(), exam) < 3


def test_regions_are_matched_with_a_warped_copy(real_mris):
    errors_mm = against_a_warped_copy(reduced(real_exam("ispy1-1002"), 1.5), seed=0)
    assert errors_mm
    assert np.max(errors_mm) < 3
