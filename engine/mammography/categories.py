"""From percent density to an estimate of the radiologist's category."""

from bisect import bisect_right
from collections.abc import Sequence
from math import sqrt
from statistics import quantiles

from engine.errors import InputError
from engine.terms import Category

CutPoints = tuple[float, float, float]

DEFAULT_CUT_POINTS_PCT: CutPoints = (5.0, 25.0, 50.0)  # the customary classes of percent dense area
# Screens below categories b, c and d in the BCSC (Kerlikowske 2019, doi:10.1001/jamainternmed.2019.1758).
SCREENS_BELOW_PER_MILLE = (109, 530, 919)
MIN_MAMMOGRAMS = 200  # fewer would leave under 16 women in category d
# On the square root of percent density, since errors grow with it. It takes in the radiologist's category
# for nine in ten of the held-out screening women; benchmarks/density.py measures it.
MARGIN = 1.2


def category(percent_density: float, cut_points: CutPoints) -> Category:
    return list(Category)[bisect_right(cut_points, percent_density)]


def plausible_categories(percent_density: float, cut_points: CutPoints) -> tuple[Category, ...]:
    """The estimate, and those neighbours that a radiologist might well give in its place."""
    roots = [sqrt(cut) for cut in cut_points]
    low, high = (bisect_right(roots, sqrt(percent_density) + error) for error in (-MARGIN, MARGIN))
    return tuple(Category)[low : high + 1]


def fit_cut_points(densities_pct: Sequence[float], at_least: int = MIN_MAMMOGRAMS) -> CutPoints:
    """Those that give a screening population the BCSC's share of each category."""
    if len(densities_pct) < at_least:
        raise InputError(
            f"Cut points need at least {at_least} assessed mammograms; there are {len(densities_pct)}."
        )
    per_mille = quantiles(densities_pct, n=1000, method="inclusive")
    low, middle, high = (round(per_mille[below - 1], 1) for below in SCREENS_BELOW_PER_MILLE)
    if not 0 < low < middle < high < 100:
        raise InputError("These densities vary too little to be those of a screening population.")
    return low, middle, high
