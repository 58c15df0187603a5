"""The BCSC breast density model (Tice et al. 2008): five-year risk of invasive breast cancer."""

import math
from statistics import fmean

from engine.risk.published import select
from engine.terms import Category, Population

FIRST_AGE_YEARS = 35
LAST_ABSOLUTE_AGE_YEARS = 74  # as far as the published risks that we check against go
_BANDS = ("norm_35_44", "norm_45_54", "norm_55_64", "norm_65_74", "norm_75_up")
_LEVELS = {True: "yes", False: "no", None: "unknown"}


def relative_risk(age_years: int, category: Category, population: Population | None) -> float:
    """Against the average woman of her age band. With no population, the mean over the four."""
    band = _BANDS[min((age_years - FIRST_AGE_YEARS) // 10, len(_BANDS) - 1)]
    norm = fmean(_baseline(group)[band] for group in ([population] if population else Population))
    return norm * _multiplier("density", category, age_years)


def average_risk(age_years: int, population: Population) -> float:
    curve = _baseline(population)
    risk, at_risk = 0.0, 1.0
    for age in range(age_years, age_years + 5):
        powers = {"inc_age3": age**3, "inc_age2": age**2, "inc_age1": age, "inc_const": 1}
        incidence = sum(curve[term] * power for term, power in powers.items()) / 100
        mortality = curve["mort_scale"] * math.exp(curve["mort_slope"] * age) / 100
        risk += incidence * at_risk
        at_risk -= incidence + mortality
    return risk


def five_year_risk(
    age_years: int,
    category: Category,
    population: Population,
    *,
    relative_with_cancer: bool | None = None,
    biopsy: bool | None = None,
) -> float:
    """A factor whose answer is unknown is left out."""
    return (
        average_risk(age_years, population)
        * relative_risk(age_years, category, population)
        * _multiplier("first_degree_relative", _LEVELS[relative_with_cancer], age_years)
        * _multiplier("biopsy", _LEVELS[biopsy], age_years)
    )


def _baseline(population: Population) -> dict[str, float]:
    return select("bcsc2008_baseline", group=population)[0]


def _multiplier(factor: str, level: str, age_years: int) -> float:
    row = select("bcsc2008_multipliers", factor=factor, level=level)[0]
    return row["under_65" if age_years < 65 else "from_65"]
