"""The area under the ROC curve, with DeLong's interval and tests (Biometrics 1988;44:837) in O(n log n).

A higher score points to cancer. Where a woman gives several rows, pass `women`: the variance is then
Obuchowski's for clustered data (Biometrics 1997;53:567), which is DeLong's when each has one row.
`weights` are sampling weights: how many rows of the population each row stands for.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr

Z_95 = float(ndtri(0.975))


@dataclass(frozen=True, kw_only=True)
class Auc:
    value: float
    variance: float
    interval: tuple[float, float]  # 95%
    cases: int
    controls: int


@dataclass(frozen=True, kw_only=True)
class Difference:
    """The first AUC less the second."""

    value: float
    interval: tuple[float, float]  # 95%
    statistic: float
    degrees_of_freedom: float | None  # None: the statistic is normal
    p: float  # two-sided


def auc(scores: ArrayLike, is_case: ArrayLike) -> float:
    """The chance that a case outscores a control, a tie counting half. Raises ValueError without both."""
    cases, shares = _classes(is_case, None)
    return float(_placements(scores, cases, shares)[cases].mean())


def delong(
    scores: ArrayLike, is_case: ArrayLike, women: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Auc:
    """The AUC with its interval. Raises ValueError without two cases and two controls."""
    cases, shares = _classes(is_case, weights)
    value, variance = _mean_and_variance(_placements(scores, cases, shares), cases, shares, women)
    return _with_interval(value, variance, int(cases.sum()), int((~cases).sum()))


def stratified(parts: Sequence[Auc]) -> Auc:
    """The mean AUC of independent samples, by their numbers of cases. No pair spans two of them."""
    values, variances, cases = np.transpose([(one.value, one.variance, one.cases) for one in parts])
    shares, controls = cases / cases.sum(), sum(one.controls for one in parts)
    return _with_interval(float(shares @ values), float(shares**2 @ variances), int(cases.sum()), controls)


def paired_test(
    first: ArrayLike,
    second: ArrayLike,
    is_case: ArrayLike,
    women: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Difference:
    """Compare two scores of the same rows."""
    cases, shares = _classes(is_case, weights)
    gaps = _placements(first, cases, shares) - _placements(second, cases, shares)
    return _difference(*_mean_and_variance(gaps, cases, shares, women))


def unpaired_test(first: Auc, second: Auc) -> Difference:
    """Compare the AUCs of two independent samples, with Welch's degrees of freedom."""
    variance = first.variance + second.variance
    spread = sum(one.variance**2 / (one.cases + one.controls - 1) for one in (first, second))
    return _difference(first.value - second.value, variance, variance**2 / spread if spread else None)


def _with_interval(value: float, variance: float, cases: int, controls: int) -> Auc:
    margin = Z_95 * variance**0.5
    interval = min(max(value - margin, 0.0), 1.0), min(value + margin, 1.0)
    return Auc(value=min(value, 1.0), variance=variance, interval=interval, cases=cases, controls=controls)


def _classes(is_case: ArrayLike, weights: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are cases, and each row's share of its class."""
    cases = np.asarray(is_case, dtype=bool)
    if cases.all() or not cases.any():
        raise ValueError("An AUC needs both cases and controls.")
    weight = np.ones(cases.shape) if weights is None else np.asarray(weights, dtype=float)
    return cases, weight / np.where(cases, weight[cases].sum(), weight[~cases].sum())


def _placements(scores: ArrayLike, cases: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For a case, the share of controls below it; for a control, the share of cases above it."""
    values = np.asarray(scores, dtype=float)
    if values.ndim != 1 or values.shape != cases.shape or not np.isfinite(values).all():
        raise ValueError("An AUC needs one finite score for each outcome.")
    level = np.unique(values, return_inverse=True)[1]
    case_share, control_share = np.bincount(level, shares * cases), np.bincount(level, shares * ~cases)
    controls_below, cases_below = np.cumsum(control_share), np.cumsum(case_share)
    # Dividing by the sums as they were added up keeps a perfect score at exactly 1.
    controls_below = (controls_below - control_share / 2) / controls_below[-1]
    cases_above = 1 - (cases_below - case_share / 2) / cases_below[-1]
    return np.where(cases, controls_below[level], cases_above[level])


def _mean_and_variance(
    placements: np.ndarray, cases: np.ndarray, shares: np.ndarray, women: ArrayLike | None
) -> tuple[float, float]:
    woman = np.arange(len(cases)) if women is None else np.unique(women, return_inverse=True)[1]
    count = woman.max() + 1
    mean = np.average(placements[cases], weights=shares[cases])
    variance, deviations = 0.0, []
    for rows in (cases, ~cases):
        present = np.count_nonzero(np.bincount(woman[rows]))
        if present < 2:
            raise ValueError("An AUC's interval needs at least two cases and two controls.")
        deviation = np.bincount(woman[rows], shares[rows] * (placements[rows] - mean), count)
        variance += float(present / (present - 1) * (deviation @ deviation))
        deviations.append(deviation)
    variance += float(2 * count / (count - 1) * (deviations[0] @ deviations[1]))
    return float(mean), max(variance, 0.0)


def _difference(value: float, variance: float, degrees_of_freedom: float | None = None) -> Difference:
    error = variance**0.5
    statistic = value / max(error, 1e-9)  # a score against itself has no variance, and p = 1
    tail = ndtr(-abs(statistic)) if degrees_of_freedom is None else stdtr(degrees_of_freedom, -abs(statistic))
    return Difference(
        value=value,
        interval=(value - Z_95 * error, value + Z_95 * error),
        statistic=statistic,
        degrees_of_freedom=degrees_of_freedom,
        p=float(2 * tail),
    )
