from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, ndtr

from tests.training.evaluation.cohorts import coverage, sample
from training.evaluation.calibration import NotCalibrated, agreement, fit, usual_horizon_years
from training.evaluation.survival import censoring_weights, observed_risk, within

QUINTILES = np.array([-1.28, -0.52, 0, 0.52, 1.28])


def true_risk(liability):
    return -np.expm1(-5 * 0.005 * np.exp(0.7 * liability))


def followed(rng, women, *, longest=8, leaving_with_risk=0):
    """Scored by the true liability. Most women are lost before 5 years."""
    liability = rng.normal(size=women)
    onset = rng.exponential(1 / (0.005 * np.exp(0.7 * liability)))
    end = rng.uniform(0, longest - leaving_with_risk * ndtr(liability), women)
    return sample(liability, onset < end, years=np.minimum(onset, end))


@pytest.mark.parametrize("scale", [np.asarray, expit, np.exp, ndtr])
def test_a_known_hazard_is_recovered_under_censoring_on_any_scale(scale):
    cohort = followed(np.random.default_rng(0), 200_000)
    calibration, _ = fit(replace(cohort, score=scale(cohort.score)), 5)
    found = [calibration.risk_of(score) for score in scale(QUINTILES)]
    assert found == pytest.approx(true_risk(QUINTILES), rel=0.07)
    assert (np.diff(calibration.risks) >= 0).all()


def test_it_is_recovered_when_women_at_higher_risk_leave_sooner():
    calibration, _ = fit(followed(np.random.default_rng(0), 200_000, longest=12, leaving_with_risk=6), 5)
    assert list(map(calibration.risk_of, QUINTILES)) == pytest.approx(true_risk(QUINTILES), rel=0.07)


def test_it_is_recovered_from_a_case_control_sample_with_its_weights():
    rng = np.random.default_rng(0)
    cohort = followed(rng, 200_000)
    weight = np.where(cohort.cancer, 1.0, 10.0)
    calibration, _ = fit(replace(cohort, weight=weight).where(rng.random(len(cohort)) < 1 / weight), 5)
    assert list(map(calibration.risk_of, QUINTILES)) == pytest.approx(true_risk(QUINTILES), rel=0.08)


@pytest.mark.slow
def test_observed_over_expected_covers_one_for_the_true_risk():
    def interval(rng):
        cohort = followed(rng, 3000)
        return agreement(replace(cohort, score=true_risk(cohort.score)), 5).observed_over_expected_interval

    assert 0.93 <= coverage(interval, 1) <= 0.97


def test_the_true_risk_comes_true_when_women_at_higher_risk_leave_sooner():
    rng = np.random.default_rng(0)
    risky = rng.random(100_000) < 0.4
    hazard = np.where(risky, 0.04, 0.004)
    onset, end = rng.exponential(1 / hazard), np.where(risky & (rng.random(100_000) < 0.8), 1, 5)
    cohort = sample(-np.expm1(-5 * hazard), onset < end, years=np.minimum(onset, end))
    assert agreement(cohort, 5).observed_over_expected == pytest.approx(1, abs=0.05)
    assert observed_risk(cohort)[0] < 0.7 * cohort.score.mean()  # without strata


def test_follow_up_for_1825_days_reaches_five_years():
    cohort = within(followed(np.random.default_rng(0), 20_000, longest=100), 1825 / 365.25)
    assert usual_horizon_years(cohort) == 5


def test_observed_risk_is_kaplan_and_meiers_with_greenwoods_interval():
    rng = np.random.default_rng(0)
    cohort = within(sample(np.zeros(300), rng.random(300) < 0.3, years=rng.integers(1, 9, 300)), 5)
    curve = stats.ecdf(stats.CensoredData.right_censored(cohort.years, ~cohort.cancer)).cdf
    band = curve.confidence_interval(method="log-log")
    risk, interval = observed_risk(cohort)
    assert (risk, *interval) == pytest.approx(
        [float(one.evaluate(5)) for one in (curve, band.low, band.high)]
    )
    assert np.average(cohort.cancer, weights=censoring_weights(cohort, 5)) == pytest.approx(risk)


def test_a_score_that_runs_the_wrong_way_gets_the_average_risk():
    cohort = followed(np.random.default_rng(0), 20_000)
    calibration, _ = fit(replace(cohort, score=-cohort.score), 5)
    assert np.ptp(calibration.risks) == 0


def test_the_horizon_is_no_longer_than_the_follow_up():
    cohort = followed(np.random.default_rng(0), 20_000, longest=3.9)
    assert usual_horizon_years(cohort) == 3
    with pytest.raises(NotCalibrated, match="5-year horizon"):
        fit(cohort, 5)


def test_few_cancers_give_no_calibration():
    with pytest.raises(NotCalibrated, match="takes 50 women with cancer"):
        fit(followed(np.random.default_rng(0), 1000), 5)
