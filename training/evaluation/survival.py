"""Risk within a horizon when women are followed for different lengths of time."""

from dataclasses import replace

import numpy as np

from training.evaluation.auc import Z_95
from training.evaluation.sample import Sample
from training.evaluation.shares import clopper_pearson, effective_size


def within(sample: Sample, horizon_years: float) -> Sample:
    """Follow-up cut off at the horizon. Without follow-up times, everyone counts as followed that long."""
    years = np.nan_to_num(sample.years, nan=horizon_years)
    cancer = sample.cancer & (years <= horizon_years)
    return replace(sample, cancer=cancer, years=np.minimum(years, horizon_years))


def observed_risk(sample: Sample) -> tuple[float, tuple[float, float]]:
    """Kaplan-Meier's risk by the end of follow-up, with a 95% interval that allows for weights and women."""
    time, at_risk, cancers, _ = _life_table(sample)
    surviving = at_risk - cancers
    if not cancers.any() or surviving[-1] <= 0:
        size = effective_size(sample.weight[time == time.max()])
        return float(cancers.any()), clopper_pearson(size * cancers.any(), size)
    hazard = -np.log(surviving / at_risk).sum()
    # How far each row pulls the cumulative hazard; the sum of their squares is Greenwood's variance.
    pull = sample.cancer / surviving[time] - np.cumsum(cancers / (at_risk * surviving))[time]
    error = np.linalg.norm(np.bincount(sample.woman, sample.weight * pull))
    risk, low, high = -np.expm1(-hazard * np.exp(np.array([0, -Z_95, Z_95]) * error / hazard))
    return float(risk), (float(low), float(high))


def censoring_weights(sample: Sample, horizon_years: float) -> np.ndarray:
    """Weights by which the rows whose outcome at the horizon is known also stand for those lost before it.

    The share of cancers under them is the Kaplan-Meier risk.
    """
    time, at_risk, cancers, leaving = _life_table(sample)
    lost = (leaving - cancers)[:-1] / (at_risk - cancers)[:-1]
    still_followed = np.cumprod(np.r_[1, 1 - lost])
    known = sample.cancer | (sample.years >= horizon_years)
    return known * sample.weight / still_followed[time]


def _life_table(sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each row's place among the distinct times, and the weight at risk, diagnosed and leaving at each."""
    time = np.unique(sample.years, return_inverse=True)[1]
    leaving = np.bincount(time, sample.weight)
    return time, np.cumsum(leaving[::-1])[::-1], np.bincount(time, sample.weight * sample.cancer), leaving
