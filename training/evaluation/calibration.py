"""From a score to an absolute risk, and predicted against observed risk, in a representative cohort."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, ndtri

from engine.bundle import Calibration
from training.evaluation.sample import Sample
from training.evaluation.survival import censoring_weights, observed_risk, within

FEWEST_CANCERS = 50  # within the horizon, to fit a calibration
LEAST_FOLLOWED = 0.1  # the share of healthy women who must reach the horizon, in every fifth of the score
LONGEST_HORIZON_YEARS = 5
FOLDS = 5
_STRATA, _KNOTS = 5, 100
_TOO_SHORT = "Too few women were followed to the {:g}-year horizon."


class NotCalibrated(Exception):
    """The cohort cannot support a calibration. The message says why."""


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """Predicted and observed risk within the horizon, as fractions."""

    rows: int
    cancers: int
    expected: float
    observed: float
    observed_interval: tuple[float, float]
    observed_over_expected: float
    observed_over_expected_interval: tuple[float, float]


def usual_horizon_years(sample: Sample) -> float:
    """Five years, or the most whole years that enough women were followed for."""
    if np.isnan(sample.years).all():
        raise NotCalibrated("The table gives no length of follow-up, and no horizon was stated.")
    return next((years for years in range(LONGEST_HORIZON_YEARS, 1, -1) if _reaches(sample, years)), 1)


def fit(sample: Sample, horizon_years: float) -> tuple[Calibration, np.ndarray]:
    """The calibration, and each row's risk by one that was fitted without that woman.

    It is a logistic regression of cancer within the horizon, weighted for censoring within each fifth of the
    score. So it assumes neither proportional hazards nor that all scores are followed equally long.
    """
    followed = _followed(sample, horizon_years)
    if followed.women_with_cancer < FEWEST_CANCERS:
        raise NotCalibrated(
            f"It takes {FEWEST_CANCERS} women with cancer within the horizon, and there were "
            f"{followed.women_with_cancer}."
        )
    weights, strata = np.zeros(len(sample)), sample.bands(_STRATA)
    for stratum in np.unique(strata):
        weights[strata == stratum] = censoring_weights(followed.where(strata == stratum), horizon_years)

    knot = np.unique(sample.bands(_KNOTS), return_inverse=True)[1]
    sizes = np.bincount(knot, sample.weight)
    scores = np.bincount(knot, sample.weight * sample.score) / sizes
    ranks = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    shapes = np.column_stack([scores, ranks, ndtri(ranks)])

    def risks_from(rows: np.ndarray | bool) -> np.ndarray:
        known = weights * rows
        return _rising_logistic(shapes, np.bincount(knot, known * followed.cancer), np.bincount(knot, known))

    held_out, folds = np.zeros(len(sample)), sample.woman % FOLDS
    for fold in range(FOLDS):
        held_out[folds == fold] = np.interp(sample.score[folds == fold], scores, risks_from(folds != fold))
    fitted = Calibration(horizon_years=horizon_years, scores=tuple(scores), risks=tuple(risks_from(True)))
    return fitted, held_out


def agreement(risks: Sample, horizon_years: float) -> Agreement:
    """How well a sample's scores, which are risks within the horizon, came true."""
    followed = within(risks, horizon_years)
    if not (followed.years >= horizon_years).any():
        raise NotCalibrated(_TOO_SHORT.format(horizon_years))
    expected = float(np.average(risks.score, weights=risks.weight))
    if expected == 0:
        raise NotCalibrated("A whole band of women has a predicted risk of 0.")
    by_strata = followed.women_with_cancer >= FEWEST_CANCERS and _reaches(risks, horizon_years)
    observed, (low, high) = observed_risk(followed, risks.bands(_STRATA) if by_strata else None)
    return Agreement(
        rows=len(risks),
        cancers=int(followed.cancer.sum()),
        expected=expected,
        observed=observed,
        observed_interval=(low, high),
        observed_over_expected=observed / expected,
        observed_over_expected_interval=(low / expected, high / expected),
    )


def agreement_by_band(risks: Sample, horizon_years: float) -> list[Agreement]:
    """By tenths of predicted risk, or by fifths where there are few cancers."""
    bands = risks.bands(10 if _followed(risks, horizon_years).women_with_cancer >= 200 else _STRATA)
    return [agreement(risks.where(bands == band), horizon_years) for band in np.unique(bands)]


def _followed(sample: Sample, horizon_years: float) -> Sample:
    if not len(sample) or not _reaches(sample, horizon_years):
        raise NotCalibrated(_TOO_SHORT.format(horizon_years))
    return within(sample, horizon_years)


def _reaches(sample: Sample, horizon_years: float) -> bool:
    followed, strata = within(sample, horizon_years), sample.bands(_STRATA)
    reaching = np.bincount(strata, sample.weight * (followed.years >= horizon_years))
    return bool((reaching >= LEAST_FOLLOWED * np.bincount(strata, sample.weight * ~followed.cancer)).all())


def _rising_logistic(shapes: np.ndarray, cancers: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Risks whose log odds are a constant plus a sum of the rising shapes, none with a negative factor."""
    spread = shapes.std(axis=0)
    design = np.column_stack(
        [np.ones(len(shapes)), (shapes - shapes.mean(axis=0)) / (spread + (spread == 0))]
    )
    cancers, totals = cancers / cancers.sum(), totals / cancers.sum()

    def loss(factors: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ factors
        return totals @ np.logaddexp(0, odds) - cancers @ odds, (totals * expit(odds) - cancers) @ design

    start = np.r_[logit(min(1 / totals.sum(), 0.99)), np.zeros(shapes.shape[1])]
    bounds = [(None, None)] + [(0, None)] * shapes.shape[1]
    return expit(design @ minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)
