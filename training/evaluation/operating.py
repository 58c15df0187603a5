"""What acting on a score would do: Hirsch et al.'s operating points and precision-effort curves.

Exams at or below a lower threshold are omitted; those above a higher one are read again.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from training.evaluation.sample import Sample
from training.evaluation.shares import Share, effective_size

CURVE_POINTS = 200


@dataclass(frozen=True, kw_only=True)
class Targets:
    """The operating points to report. The defaults are the paper's."""

    percentiles: tuple[float, ...] = (20, 90)  # up to 50 a lower threshold, above it a higher one
    npv: tuple[float, ...] = (1.0, 0.995)
    ppv: tuple[float, ...] = (0.05, 0.25)


@dataclass(frozen=True, kw_only=True)
class AtRandom:
    """Against omitting as many exams by lot, with the paper's test: the two counts taken as Poisson."""

    missed: float
    z: float
    p: float


@dataclass(frozen=True, kw_only=True)
class Point:
    rule: str
    threshold: float | None = None  # None, like the rest, when no threshold meets the rule
    effort: Share | None = None  # of all rows: omitted, or read again
    precision: Share | None = None  # NPV of the omitted, or PPV of those read again
    cancers: Share | None = None  # of all cancers: missed, or flagged
    at_random: AtRandom | None = None  # only for omission


@dataclass(frozen=True, kw_only=True)
class Tradeoff:
    """A precision-effort curve and the points chosen on it."""

    efforts: list[float]
    precisions: list[float]
    cancers: list[float]
    points: list[Point]


def omission(sample: Sample, targets: Targets) -> Tradeoff:
    levels = sample.levels
    rows, healthy = np.cumsum(levels.cancers + levels.others), np.cumsum(levels.others)
    thresholds = _by_percentile(sample, [one for one in targets.percentiles if one <= 50], "at or below")
    thresholds |= _by_precision("NPV", targets.npv, healthy / rows, levels.scores)
    points = [
        Point(rule=rule) if threshold is None else _omitting(sample, rule, threshold)
        for rule, threshold in thresholds.items()
    ]
    return _tradeoff(rows, healthy, np.cumsum(levels.cancers), points)


def re_evaluation(sample: Sample, targets: Targets) -> Tradeoff:
    levels = sample.levels
    rows, cancers = np.cumsum((levels.cancers + levels.others)[::-1]), np.cumsum(levels.cancers[::-1])
    next_lower = np.r_[levels.scores[-2::-1], np.nextafter(levels.scores[0], -np.inf)]
    thresholds = _by_percentile(sample, [one for one in targets.percentiles if one > 50], "above")
    thresholds |= _by_precision("PPV", targets.ppv, cancers / rows, next_lower)
    points = [
        Point(rule=rule) if threshold is None else flagging(sample, rule, threshold)
        for rule, threshold in thresholds.items()
    ]
    return _tradeoff(rows, cancers, cancers, points)


def flagging(sample: Sample, rule: str, threshold: float) -> Point:
    flagged = sample.score > threshold
    return Point(
        rule=rule,
        threshold=threshold,
        effort=sample.share(flagged),
        precision=sample.share(sample.cancer, flagged),
        cancers=sample.share(flagged, sample.cancer),
    )


def _omitting(sample: Sample, rule: str, threshold: float) -> Point:
    omitted = sample.score <= threshold
    effort, missed = sample.share(omitted), sample.share(omitted, sample.cancer)
    assert effort is not None
    assert missed is not None
    size = effective_size(sample.weight[sample.cancer])
    z = float((effort.value - missed.value) * np.sqrt(size / (effort.value + missed.value)))
    return Point(
        rule=rule,
        threshold=threshold,
        effort=effort,
        precision=sample.share(~sample.cancer, omitted),
        cancers=missed,
        at_random=AtRandom(missed=effort.value * missed.total, z=z, p=float(2 * ndtr(-abs(z)))),
    )


def _by_percentile(sample: Sample, percentiles: list[float], side: str) -> dict[str, float | None]:
    return {f"{side} percentile {one:g}": float(sample.quantile(one / 100)) for one in percentiles}


def _by_precision(
    name: str, targets: tuple[float, ...], precisions: np.ndarray, thresholds: np.ndarray
) -> dict[str, float | None]:
    """For each target, the threshold that acts on the most rows and still meets it."""
    meeting = {f"{name} at least {100 * one:g}%": thresholds[precisions >= one - 1e-12] for one in targets}
    return {rule: float(found[-1]) if found.size else None for rule, found in meeting.items()}


def _tradeoff(rows: np.ndarray, right: np.ndarray, cancers: np.ndarray, points: list[Point]) -> Tradeoff:
    chosen = [point.effort.value - 1e-12 for point in points if point.effort]  # the curve passes through them
    kept = np.unique(np.searchsorted(rows / rows[-1], [*np.linspace(0, 1, CURVE_POINTS + 1)[1:], *chosen]))
    return Tradeoff(
        efforts=(rows[kept] / rows[-1]).tolist(),
        precisions=(right[kept] / rows[kept]).tolist(),
        cancers=(cancers[kept] / cancers[-1]).tolist(),
        points=points,
    )
