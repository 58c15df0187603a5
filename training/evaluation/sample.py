"""One score against one outcome: what every statistic here works on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from training.evaluation.auc import Auc, delong
from training.evaluation.shares import Share, share

FEWEST_FOR_AN_INTERVAL = 10  # women with cancer, and without; with fewer it can even be 1 to 1


@dataclass(frozen=True, eq=False)
class Levels:
    """The distinct scores in rising order, with the weight of cancers and of the others at each."""

    scores: np.ndarray
    of_row: np.ndarray
    cancers: np.ndarray
    others: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    """Arrays with one entry for each exam, or each breast of an exam."""

    score: np.ndarray
    cancer: np.ndarray  # bool
    woman: np.ndarray  # from 0, the same in all her rows
    weight: np.ndarray  # 1 unless sampling weights were stated
    years: np.ndarray  # to the diagnosis or the end of follow-up; NaN throughout when not given

    def __len__(self) -> int:
        return len(self.score)

    def where(self, rows: np.ndarray) -> "Sample":
        if rows.all():
            return self
        return Sample(**{name: getattr(self, name)[rows] for name in self.__dataclass_fields__})

    def scored_by(self, score: ArrayLike) -> "Sample":
        """The rows that have this other score."""
        values = np.asarray(score, dtype=float)
        return replace(self, score=values).where(~np.isnan(values))

    @cached_property
    def women(self) -> int:
        return _distinct(self.woman)

    @cached_property
    def women_with_cancer(self) -> int:
        return _distinct(self.woman[self.cancer])

    @cached_property
    def women_without(self) -> int:
        """Women who have a row without cancer."""
        return _distinct(self.woman[~self.cancer])

    @property
    def has_auc(self) -> bool:
        return min(self.women_with_cancer, self.women_without) >= 2

    @cached_property
    def auc(self) -> Auc | None:
        return delong(self.score, self.cancer, self.woman, self.weight) if self.has_auc else None

    @property
    def reliable_auc(self) -> Auc | None:
        return self.auc if min(self.women_with_cancer, self.women_without) >= FEWEST_FOR_AN_INTERVAL else None

    @cached_property
    def levels(self) -> Levels:
        scores, of_row = np.unique(self.score, return_inverse=True)
        cancers, others = (np.bincount(of_row, self.weight * rows) for rows in (self.cancer, ~self.cancer))
        return Levels(scores, of_row, cancers, others)

    def quantile(self, fraction: ArrayLike, *, healthy: bool = False) -> np.ndarray:
        """The lowest score with at least this share of the rows, or of the healthy ones, at or below it."""
        below = np.cumsum(self.levels.others + (0 if healthy else self.levels.cancers))
        return self.levels.scores[np.searchsorted(below, np.multiply(fraction, below[-1] * (1 - 1e-10)))]

    def bands(self, count: int, *, healthy: bool = False) -> np.ndarray:
        """Each row's quartile, tenth or other band of the score, from 0. Ties leave some bands empty."""
        return np.searchsorted(self.quantile(np.arange(1, count) / count, healthy=healthy), self.score)

    def is_fair_part_of(self, whole: "Sample") -> bool:
        """Whether its share of cancers could be the whole's, within a 95% interval."""
        own, expected = self.share(self.cancer), whole.share(whole.cancer)
        return not (own and expected) or own.interval[0] <= expected.value <= own.interval[1]

    def share(self, hits: np.ndarray, among: np.ndarray | slice = slice(None)) -> Share | None:
        return share(hits[among], self.weight[among])


def _distinct(women: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(women)))
