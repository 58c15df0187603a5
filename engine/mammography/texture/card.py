"""What a texture bundle holds: the records of its card and the names of its weights."""

from collections.abc import Iterable

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from engine.bundle import Bundle, Kind, Record
from engine.errors import InputError

NETWORK_WEIGHTS = tuple(f"network_{fold}" for fold in range(1, 6))
RISK_FACTOR_WEIGHTS = "risk_factors"
STATISTICS_VIEWS = 1000  # at most this many random views are measured
# Ordinary screening views lie within 1 deviation of their device's mean, and a ratio of 1.7 of its deviation.
FAR_MEAN_DEVIATIONS = 2.0
FAR_DEVIATION_RATIO = 3.0


class Geometry(Record):
    """The frame that the networks take. The defaults are the paper's."""

    rows: PositiveInt = 1194
    columns: PositiveInt = 938
    spacing_mm: PositiveFloat = 0.255

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns


REDUCED = Geometry(rows=150, columns=118, spacing_mm=2.0)


class Intensity(Record):
    """The brightness of breast pixels, pooled over some views."""

    mean: float
    deviation: PositiveFloat
    views: PositiveInt

    @classmethod
    def measure(cls, tissues: Iterable[np.ndarray]) -> "Intensity":
        """From each view's breast pixels, one view in memory at a time."""
        return cls.pooled([moments(tissue) for tissue in tissues])

    @classmethod
    def pooled(cls, views: list[tuple[int, float, float]]) -> "Intensity":
        """From each view's `moments`."""
        pixels, means, deviations = np.transpose(views)
        mean = np.average(means, weights=pixels)
        variance = np.average(deviations**2 + (means - mean) ** 2, weights=pixels)
        return cls(mean=mean, deviation=variance**0.5, views=len(views))

    def admits(self, tissue: np.ndarray) -> bool:
        """Whether one view's breast pixels could be those of an ordinary woman on this device."""
        _, mean, deviation = moments(tissue)
        leeway = 1 + 1 / self.views  # a few views show little of how women differ
        return (
            abs(mean - self.mean) <= leeway * FAR_MEAN_DEVIATIONS * self.deviation
            and 1 / FAR_DEVIATION_RATIO <= deviation / self.deviation <= FAR_DEVIATION_RATIO
        )


class RankCheck(Record):
    """Whether half precision keeps the ranks that full precision gives to a site's women."""

    processor: str  # "cpu" or "cuda", which round differently
    women: int
    spearman: float
    largest_shift_pct: float  # the most that any woman's percentile moved
    passed: bool


class Statistics(Record):
    training: Intensity  # what every device's views are mapped to
    devices: dict[str, Intensity] = Field(default_factory=dict)  # by `View.device`
    rank_check: RankCheck | None = None


def moments(tissue: np.ndarray) -> tuple[int, float, float]:
    """The count, mean and standard deviation of some pixels."""
    return tissue.size, float(tissue.mean(dtype=np.float64)), float(tissue.std(dtype=np.float64))


def read_card(bundle: Bundle) -> tuple[Geometry, Statistics]:
    if bundle.card.kind is not Kind.TEXTURE:
        raise InputError(f"{bundle.folder} holds a model of kind {bundle.card.kind}, not a texture model.")
    try:
        return Geometry(**bundle.card.geometry), Statistics(**bundle.card.statistics)
    except ValidationError as error:
        raise InputError(f"The card of {bundle.folder} is not a texture model's: {error}") from error
