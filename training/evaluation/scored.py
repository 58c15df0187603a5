"""A cohort with its scores, wherever they came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np
import pandas as pd

from engine.bundle import ScoreName
from engine.errors import InputError
from training.cohort import Outcome
from training.evaluation.sample import Sample

ANY_CANCER = "cancer"


class Origin(StrEnum):
    IMAGES = "images"
    SHADOW = "shadow"
    TABLE = "table"


@dataclass(frozen=True, eq=False)
class StatedRisk:
    """Probabilities of cancer within a horizon, to be held against what happened."""

    risks: pd.Series
    horizon_years: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Scored:
    """`rows` has one for each exam, or each breast of an exam, with these columns. NA is unknown.

    woman     a number from 0; no identifier gets this far
    outcome   healthy, interval, long_term, or just cancer
    weight    how many rows of the population it stands for
    years     from the exam to the diagnosis, or else to the end of follow-up; for all rows or for none
    age, density (percent), density_category (0 to 3 for a to d), source (device or protocol)
    located   for a cancer, whether a region of concern lay where it was later found
    """

    origin: Origin
    rows: pd.DataFrame
    scores: pd.DataFrame  # indexed like `rows`; the report is about the first, which no row lacks
    bundle_columns: Sequence[Mapping[ScoreName, str]] = ()  # of each bundle; it is judged by its first
    baselines: Mapping[str, pd.Series] = field(default_factory=dict)  # compared with the first score alone
    risks: Mapping[str, StatedRisk] = field(default_factory=dict)
    per_breast: bool
    names_women: bool = True  # or else each row was taken for a woman
    weighted: bool
    unrepresentative: str | None  # why its share of cancers may not be the clinic's
    horizon_years: float | None = None  # None: as long as the follow-up allows
    left_out: Mapping[str, int] = field(default_factory=dict)  # rows, by reason
    phantom: bool = False
    # By bundle version: its diagnostic score against cancer at the same exam, and each row's source.
    triage: Mapping[str, tuple[Sample, pd.Series]] = field(default_factory=dict)

    @cached_property
    def sample(self) -> Sample:
        """The first score against any cancer."""
        return sample_of(self.rows, self.scores.iloc[:, 0], self.rows["outcome"] != Outcome.HEALTHY)

    @cached_property
    def cancers(self) -> dict[str, np.ndarray]:
        """Which rows have each kind of cancer that the cohort tells apart, and which have any."""
        kinds = {kind.value: self.rows["outcome"] == kind for kind in (Outcome.INTERVAL, Outcome.LONG_TERM)}
        found = {kind: rows.to_numpy() for kind, rows in kinds.items() if rows.any()}
        return found | {ANY_CANCER: self.sample.cancer}

    @cached_property
    def density(self) -> pd.Series:
        """Percent density, or the category where more rows have that."""
        return max(self.rows["density"], self.rows["density_category"], key=pd.Series.count)

    @cached_property
    def density_bands(self) -> tuple[np.ndarray, list[str]]:
        """Each row's band (-1 when unknown) and their names: the categories, or the healthy's quartiles."""
        known = self.density.notna().to_numpy()
        sample = self.sample.scored_by(self.density)
        if self.density.name == "density_category" or sample.cancer.all():
            return self.rows["density_category"].fillna(-1).to_numpy(int), list("abcd")
        bands = np.full(len(known), -1)
        bands[known] = sample.bands(4, healthy=True)
        low, middle, high = (f"{cut:.3g}" for cut in sample.quantile([0.25, 0.5, 0.75], healthy=True))
        return bands, [f"up to {low}%", f"{low}–{middle}%", f"{middle}–{high}%", f"over {high}%"]


def standard_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """The columns that `Scored.rows` has, from a frame with some of them and any kind of `woman`."""
    numbers = ["weight", "years", "age", "density", "located"]
    rows = rows.reindex(columns=["woman", "outcome", "source", "density_category", *numbers])
    rows = rows.astype(dict.fromkeys(numbers, float))
    if rows["weight"].between(25, 700).mean() > 0.98 and rows["weight"].nunique() > 10:
        raise InputError(
            "The column weight holds sampling weights, but its values look like body weights. "
            "Rename the column or, if they are sampling weights, divide them all by the smallest."
        )
    return rows.assign(
        woman=pd.factorize(rows["woman"])[0],
        outcome=rows["outcome"].astype("category"),
        weight=rows["weight"].fillna(1),
        density_category=rows["density_category"]
        .map({name: at for at, name in enumerate("abcd")})
        .astype(float),
    )


def sample_of(rows: pd.DataFrame, score: pd.Series, cancer: pd.Series) -> Sample:
    """From `standard_rows`."""
    columns = {name: rows[name].to_numpy() for name in ("woman", "weight", "years")}
    return Sample(score=score.to_numpy(float), cancer=cancer.to_numpy(bool), **columns)


def count_reasons(reasons: pd.Series, bad_rows: int) -> dict[str, int]:
    counts = {"bad row": bad_rows, **reasons.value_counts()}
    return {reason: int(count) for reason, count in counts.items() if count}
