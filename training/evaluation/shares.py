"""Proportions with Clopper-Pearson intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv


@dataclass(frozen=True, kw_only=True)
class Share:
    value: float  # count / total, unless the rows have unequal weights
    interval: tuple[float, float]  # 95%
    count: int
    total: int


def clopper_pearson(count: float, total: float) -> tuple[float, float]:
    low = betaincinv(count, total - count + 1, 0.025) if count > 0 else 0
    high = betaincinv(count + 1, total - count, 0.975) if count < total else 1
    return float(low), float(high)


def share(hits: np.ndarray, weights: np.ndarray) -> Share | None:
    """The weighted share of true values; None of no rows.

    With unequal weights the interval is Korn and Graubard's: Clopper-Pearson on the number of unweighted rows
    that would be as precise.
    """
    count, total = int(hits.sum()), len(hits)
    if not total:
        return None
    if np.ptp(weights) == 0:
        return Share(value=count / total, interval=clopper_pearson(count, total), count=count, total=total)
    value = float(np.average(hits, weights=weights))
    if 0 < count < total:
        size = value * (1 - value) / np.square(weights * (hits - value) / weights.sum()).sum()
    else:
        size = effective_size(weights)
    return Share(value=value, interval=clopper_pearson(value * size, size), count=count, total=total)


def effective_size(weights: np.ndarray) -> float:
    """Kish's number of unweighted rows that carry as much information."""
    return float(weights.sum() ** 2 / (weights @ weights))
