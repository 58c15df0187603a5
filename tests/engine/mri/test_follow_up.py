from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from engine.bundle import Thresholds
from engine.clinical import ClinicalRow
from engine.mri.follow_up import advise, risk_group, stricter, why_no_score
from engine.mri.scores import RiskGroup
from engine.study import Patient
from engine.terms import Side

LOWER, MEDIUM, HIGHER = RiskGroup
LEFT, RIGHT = Side
WOMAN = Patient(id="1", name="", sex="F", birth_date=None, age_years=50)


def read_as(left, right):
    return ClinicalRow(birads_left=left, birads_right=right)


def months(groups, clinical, found=False, cut_off=False):
    """Of the left breast, and of the woman."""
    scored = {side: group for side, group in groups.items() if not why_no_score(side, WOMAN, clinical)}
    advice = advise(scored, clinical, found=found, cut_off=cut_off)
    follow_ups = dict.fromkeys(groups) | {side: each.follow_up for side, each in advice.items()}
    return tuple(given and given.months for given in (follow_ups[LEFT], stricter(follow_ups, clinical)))


@pytest.mark.parametrize(("birads", "expected"), [(1, [24, 12, 0]), (2, [24, 12, 0]), (3, [12, 6, 0])])
def test_the_follow_up_table(birads, expected):
    assert [months({LEFT: group, RIGHT: LOWER}, read_as(birads, 1))[0] for group in RiskGroup] == expected


def test_a_breast_that_is_not_imaged_whole_allows_no_longer_interval():
    assert months({LEFT: LOWER, RIGHT: LOWER}, read_as(1, 1), cut_off=True) == (12, 12)


def test_a_longer_interval_asks_for_the_radiologist():
    advice = advise({LEFT: LOWER, RIGHT: LOWER}, read_as(1, 1), found=False, cut_off=False)
    assert "radiologist confirms" in advice[LEFT].follow_up.advice


@pytest.mark.parametrize(("right", "birads", "expected"), [(LOWER, 1, 24), (MEDIUM, 3, 6), (HIGHER, 1, 0)])
def test_the_woman_gets_the_stricter_of_her_breasts(right, birads, expected):
    assert months({LEFT: LOWER, RIGHT: right}, read_as(1, birads))[1] == expected


@pytest.mark.parametrize("birads", [0, 4, 5, 6])
def test_other_readings_get_no_score_and_no_follow_up(birads):
    assert why_no_score(LEFT, WOMAN, read_as(birads, 1))
    assert months({LEFT: LOWER, RIGHT: LOWER}, read_as(birads, 1)) == (None, None)


@pytest.mark.parametrize("group", RiskGroup)
def test_an_unread_exam_gets_a_conditional_score_and_no_interval(group):
    assert why_no_score(LEFT, WOMAN, ClinicalRow()) is None
    advice = advise({LEFT: group, RIGHT: group}, ClinicalRow(), found=False, cut_off=False)[LEFT]
    assert advice.follow_up is None
    assert "applies only if read as BI-RADS 1–3" in advice.note


@pytest.mark.parametrize(
    ("patient", "clinical", "reason"),
    [
        (WOMAN, ClinicalRow(known_cancer=True), "known cancer"),
        (WOMAN, read_as(1, 6), "known cancer"),
        (WOMAN, ClinicalRow(implant=True), "implant"),
        (WOMAN, ClinicalRow(unreadable=True), "is faulty"),
        (replace(WOMAN, sex="M"), ClinicalRow(), "for women"),
    ],
)
def test_some_patients_get_no_score(patient, clinical, reason):
    assert reason in why_no_score(LEFT, patient, clinical)


def test_a_breast_that_was_read_but_not_imaged_still_counts_for_the_woman():
    assert months({LEFT: LOWER}, read_as(1, 4)) == (12, None)
    assert months({LEFT: LOWER}, read_as(1, None)) == (12, 12)


def test_an_interval_is_longer_only_when_both_breasts_are_read_benign_and_nothing_is_found():
    for left, right, others, birads, found in product(
        RiskGroup, RiskGroup, (True, False), product([None, *range(7)], repeat=2), (True, False)
    ):
        given, hers = months({LEFT: left} | ({RIGHT: right} if others else {}), read_as(*birads), found)
        allowed = left is LOWER and others and set(birads) <= {1, 2, 3} and not found
        assert ((given or 0) > (6 if birads[0] == 3 else 12)) == allowed
        assert hers is None or hers <= given


def test_groups_part_at_the_20th_and_90th_percentile():
    thresholds = Thresholds(quantiles=tuple(np.arange(101) / 100))
    groups = [risk_group(score, thresholds) for score in (0.19, 0.2, 0.9, 0.91)]
    assert groups == [LOWER, MEDIUM, MEDIUM, HIGHER]
