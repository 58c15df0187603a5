"""The Gail model (NCI's Breast Cancer Risk Assessment Tool): absolute risk of invasive breast cancer."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from engine.risk.published import select

FIRST_AGE_YEARS, LAST_AGE_YEARS = 20, 90
NO_BIRTHS = math.inf


class Group(IntEnum):
    WHITE = 1
    BLACK = 2
    HISPANIC_US_BORN = 3
    NATIVE_OR_UNKNOWN = 4
    HISPANIC_FOREIGN_BORN = 5
    CHINESE = 6
    JAPANESE = 7
    FILIPINO = 8
    HAWAIIAN = 9
    OTHER_PACIFIC_ISLANDER = 10
    OTHER_ASIAN = 11


@dataclass(frozen=True, kw_only=True)
class History:
    """None is unknown, which the model scores as the lowest risk and not as the average."""

    group: Group
    biopsies: int | None
    hyperplasia: bool | None
    menarche_age_years: float | None
    first_birth_age_years: float | None  # or NO_BIRTHS
    relatives: int | None


def absolute_risk(history: History, start_age_years: float, end_age_years: float) -> float:
    """Her risk between two ages. Raises ValueError for answers that cannot all be true."""
    _check(history, start_age_years, end_age_years)
    under_50, from_50 = relative_risks(history)
    attributable = select("gail_coefficients", race=history.group)[0]

    def hazards(band: dict[str, float]) -> tuple[float, float]:
        young = band["age_from"] < 50
        factor = under_50 * attributable["f_under_50"] if young else from_50 * attributable["f_from_50"]
        return band["incidence"] * factor, band["competing_mortality"]

    return _accumulate(history.group, start_age_years, end_age_years, hazards)


def average_risk(group: Group, start_age_years: float, end_age_years: float) -> float:
    return _accumulate(
        group,
        start_age_years,
        end_age_years,
        lambda band: (band["average_incidence"], band["average_competing_mortality"]),
    )


def relative_risks(history: History) -> tuple[float, float]:
    """Against a woman with no risk factor: under 50, and from 50."""
    biopsies, menarche, first_birth, relatives = _scores(history)
    beta = select("gail_coefficients", race=history.group)[0]
    under_50 = {True: 1.82, False: 0.93, None: 1.0}[history.hyperplasia] * math.exp(
        beta["b_biopsies"] * biopsies
        + beta["b_menarche"] * menarche
        + beta["b_first_birth"] * first_birth
        + beta["b_relatives"] * relatives
        + beta["b_first_birth_x_relatives"] * first_birth * relatives
    )
    return under_50, under_50 * math.exp(beta["b_biopsies_from_50"] * biopsies)


def _scores(history: History) -> tuple[int, int, int, int]:
    group, birth_age = history.group, history.first_birth_age_years or 0
    biopsies, relatives = min(history.biopsies or 0, 2), min(history.relatives or 0, 2)
    menarche = 2 - bisect_right((12, 14), history.menarche_age_years or 14)
    if group is Group.BLACK:
        return biopsies, min(menarche, 1), 0, relatives
    if group in (Group.HISPANIC_US_BORN, Group.HISPANIC_FOREIGN_BORN):
        menarche = 0 if group is Group.HISPANIC_US_BORN else menarche
        return min(biopsies, 1), menarche, bisect_right((20, 30), birth_age), min(relatives, 1)
    first_birth = 2 if birth_age == NO_BIRTHS else bisect_right((20, 25, 30), birth_age)
    return biopsies, menarche, first_birth, min(relatives, 1) if group >= Group.CHINESE else relatives


def _accumulate(
    group: Group, start: float, end: float, hazards: Callable[[dict[str, float]], tuple[float, float]]
) -> float:
    """Hazards of cancer and of other death are constant within a band, so the integral is a sum."""
    risk, surviving = 0.0, 1.0
    for band in select("gail_rates", race=group):
        years = min(end, band["age_to"]) - max(start, band["age_from"])
        if years > 0:
            cancer, death = hazards(band)
            leaving = -math.expm1(-(cancer + death) * years)
            risk += surviving * leaving * cancer / (cancer + death)
            surviving *= 1 - leaving
    return risk


def _check(history: History, start: float, end: float) -> None:
    menarche, birth_age = history.menarche_age_years, history.first_birth_age_years
    if not FIRST_AGE_YEARS <= start < end <= LAST_AGE_YEARS:
        raise ValueError(f"the model covers ages {FIRST_AGE_YEARS} to {LAST_AGE_YEARS}")
    if min(history.biopsies or 0, history.relatives or 0) < 0:
        raise ValueError("a count is negative")
    if not history.biopsies and history.hyperplasia is not None:
        raise ValueError("hyperplasia is answered without a biopsy")
    if menarche is not None and not 0 < menarche <= start:
        raise ValueError("her age at menarche is above her age")
    uses_birth_age = birth_age not in (None, NO_BIRTHS) and history.group is not Group.BLACK
    if uses_birth_age and not (menarche or 0) <= (birth_age or 0) <= start:
        raise ValueError("her age at first birth is above her age or below her age at menarche")
