"""From percent density to an estimate of the radiologist's category."""

from bisect import bisect_right

from engine.terms import Category

CutPoints = tuple[float, float, float]

# Midway between the mean percent dense area of the four categories in a published series of 403 women.
DEFAULT_CUT_POINTS_PCT: CutPoints = (12.0, 30.0, 51.0)
MARGIN_PCT = 10.0


def category(percent_density: float, cut_points: CutPoints) -> Category:
    return list(Category)[bisect_right(cut_points, percent_density)]


def plausible_categories(percent_density: float, cut_points: CutPoints) -> tuple[Category, ...]:
    low, high = (bisect_right(cut_points, percent_density + error) for error in (-MARGIN_PCT, MARGIN_PCT))
    return tuple(Category)[low : high + 1]
