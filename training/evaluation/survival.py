"""Risk within a horizon when women are followed for different lengths of time."""

from dataclasses import replace

import numpy as np

from training.evaluation.auc import Z_95
from training.evaluation.sample import Sample
from training.evaluation.shares import clopper_pearson, effective_size

_GRACE_YEARS = 7 / 365  # "five years" in a registry may be 1,825 days


def within(sample: Sample, horizon_years: float) -> Sample:
    """Follow-up cut off at the horizon. Without follow-up times, everyone counts as followed that long."""
    years = np.nan_to_num(sample.years, nan=horizon_years)
    cancer = sample.cancer & (years <= horizon_years)
    reached = ~cancer & (years >= horizon_years - _GRACE_YEARS)
    return replace(sample, cancer=cancer, years=np.where(reached, horizon_years, years))


def observed_risk(sample: Sample, strata: np.ndarray | None = None) -> tuple[float, tuple[float, float]]:
    """Kaplan-Meier's risk by the end of follow-up, with a 95% interval that allows for weights and women.

    With `strata` it is the mean of theirs, which holds even where some are lost sooner than others.
    """
    risk, pulls = 0.0, np.zeros(len(sample))
    strata = np.zeros(len(sample)) if strata is None else strata
    for rows in (strata == stratum for stratum in np.unique(strata)):
        share = sample.weight[rows].sum() / sample.weight.sum()
        own_risk, own_pulls = _kaplan_meier(sample.where(rows))
        risk, pulls[rows] = risk + share * own_risk, share * own_pulls
    if not pulls.any():
        size = effective_size(sample.weight[sample.years == sample.years.max()])
        return float(risk), clopper_pearson(size * risk, size)
    hazard = -np.log1p(-risk)
    error = np.linalg.norm(np.bincount(sample.woman, sample.weight * pulls)) / (1 - risk)
    low, high = -np.expm1(-hazard * np.exp(np.array([-Z_95, Z_95]) * error / hazard))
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


def _kaplan_meier(sample: Sample) -> tuple[float, np.ndarray]:
    """The risk, and how far each row pulls it. The sum of their squares is Greenwood's variance."""
    time, at_risk, cancers, _ = _life_table(sample)
    surviving = at_risk - cancers
    if surviving[-1] <= 0:
        return 1.0, np.zeros(len(sample))
    survival = np.prod(surviving / at_risk)
    pulls = sample.cancer / surviving[time] - np.cumsum(cancers / (at_risk * surviving))[time]
    return float(1 - survival), survival * pulls


def _life_table(sample: Sample) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each row's place among the distinct times, and the weight at risk, diagnosed and leaving at each."""
    time = np.unique(sample.years, return_inverse=True)[1]
    leaving = np.bincount(time, sample.weight)
    return time, np.cumsum(leaving[::-1])[::-1], np.bincount(time, sample.weight * sample.cancer), leaving
