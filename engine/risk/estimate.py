"""What the published equations say of one woman."""

from dataclasses import dataclass

from engine.terms import Category


@dataclass(frozen=True, kw_only=True)
class Figure:
    """A number with its method."""

    value: float
    range: tuple[float, float] | None  # over the plausible categories, when the category is our estimate
    average: float | None  # for her age and group; None for a relative risk
    method: str


@dataclass(frozen=True, kw_only=True)
class Risk:
    """Absolute risks are fractions, and hold only if she has had no breast cancer."""

    age_years: int | None
    category: Category  # the one that the figures use
    category_from_radiologist: bool
    relative: Figure | None = None  # to the average woman of her age group
    five_year: Figure | None = None  # BCSC
    gail_five_year: Figure | None = None
    gail_lifetime: Figure | None = None  # to age 90
    notes: tuple[str, ...] = ()  # why a figure is missing
