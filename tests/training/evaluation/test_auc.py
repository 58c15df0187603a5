import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

from tests.training.evaluation.cohorts import coverage, sample
from training.evaluation.auc import auc, delong, paired_test, unpaired_test
from training.evaluation.discrimination import describe_subgroups
from training.evaluation.roc import bootstrap_roc, sensitivities

SHIFT = 0.6
TRUE_AUC = ndtr(SHIFT / 2**0.5)
OUTCOMES = [True, True, False, False]


def two_breasts_each(rng, women=250):
    """A woman's breasts score much alike. In a third of the women one or both develop cancer."""
    woman = np.repeat(np.arange(women), 2)
    cancer = (woman < women / 3) & (rng.random(2 * women) < 0.8)
    score = 0.95 * rng.normal(size=women)[woman] + (1 - 0.95**2) ** 0.5 * rng.normal(size=2 * women)
    return sample(score + SHIFT * cancer, cancer, woman=woman)


def test_delong_matches_the_r_package_proc(shared):
    data = pd.read_csv(shared / "reference" / "delong_asah.csv")
    expected = pd.read_csv(shared / "reference" / "delong_expected.csv")
    assert len(expected) == 36
    for row in expected.itertuples():
        first = delong(data[row.first], data.poor_outcome)
        found = {"auc": first.value, "variance": first.variance}
        found["auc_ci_low"], found["auc_ci_high"] = first.interval
        if pd.notna(row.second):
            second = delong(data[row.second], data.poor_outcome)
            paired = paired_test(data[row.first], data[row.second], data.poor_outcome)
            unpaired, both = unpaired_test(first, second), first.variance + second.variance
            found |= {"paired_z": paired.statistic, "paired_p": paired.p, "unpaired_p": unpaired.p}
            found |= {"unpaired_t": unpaired.statistic, "unpaired_df": unpaired.degrees_of_freedom}
            found["covariance"] = (both - (paired.value / paired.statistic) ** 2) / 2
            found["paired_ci_low"], found["paired_ci_high"] = paired.interval
        assert found[row.quantity] == pytest.approx(row.value, rel=1e-9), row


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), st.integers(1, 9)), min_size=4))
def test_the_auc_and_its_variance_are_those_of_all_pairs(rows):
    scores, cases, weights = np.transpose(rows)
    cases = np.r_[OUTCOMES, cases[4:]].astype(bool)
    pairs = (np.sign(scores[cases][:, None] - scores[~cases]) + 1) / 2
    variance = pairs.mean(1).var(ddof=1) / cases.sum() + pairs.mean(0).var(ddof=1) / (~cases).sum()
    assert auc(scores, cases) == pytest.approx(pairs.mean())
    assert delong(scores, cases).variance == pytest.approx(variance)
    weighted = roc_auc_score(cases, scores, sample_weight=weights)
    assert delong(scores, cases, weights=weights).value == pytest.approx(weighted)


def test_a_score_does_not_differ_from_itself():
    difference = paired_test([3, 1, 2, 0], [3, 1, 2, 0], OUTCOMES)
    assert (difference.statistic, difference.p) == (0, 1)


@pytest.mark.parametrize(
    ("scores", "cases"),
    [([1, 2], [1, 1]), ([1, 2, 3], [1, 0, 0]), ([1, 2, 3, np.nan], OUTCOMES), ([1], OUTCOMES)],
)
def test_what_has_no_interval_is_refused(scores, cases):
    with pytest.raises(ValueError, match="AUC"):
        delong(scores, cases)


def test_copies_of_a_womans_rows_add_no_precision():
    once = two_breasts_each(np.random.default_rng(0))
    thrice = sample(np.tile(once.score, 3), np.tile(once.cancer, 3), woman=np.tile(once.woman, 3))
    assert thrice.auc.variance == pytest.approx(once.auc.variance)
    assert bootstrap_roc(thrice, 200).auc_interval == pytest.approx(bootstrap_roc(once, 200).auc_interval)


def test_the_roc_curve_lies_in_its_band_and_encloses_the_auc():
    breasts = two_breasts_each(np.random.default_rng(0))
    roc, curve = bootstrap_roc(breasts), np.array(sensitivities(breasts))
    assert (roc.sensitivities_low <= curve).all()
    assert (curve <= roc.sensitivities_high).all()
    assert np.trapezoid(curve, roc.false_positive_rates) == pytest.approx(breasts.auc.value, abs=0.003)
    assert roc.auc_interval == pytest.approx(breasts.auc.interval, abs=0.006)


def test_bands_that_differ_in_risk_but_not_in_auc_are_not_told_apart():
    rng = np.random.default_rng(0)
    band = np.arange(80_000) % 4
    cancer = rng.random(len(band)) < 0.02 * 2**band
    cohort = sample(band + rng.normal(SHIFT * cancer), cancer)
    bands = {f"{at}": band == at for at in range(4)}
    assert min(one.against_the_rest.p for one in describe_subgroups(cohort, bands)) > 0.05 / 4
    broken = sample(np.where(band == 2, rng.random(len(band)), cohort.score), cancer)
    assert [*describe_subgroups(broken, bands)][2].against_the_rest.value == pytest.approx(
        0.5 - TRUE_AUC, abs=0.02
    )


def test_delong_intervals_cover_the_truth():
    cases = np.arange(1000) < 100
    covered = coverage(lambda rng: delong(rng.normal(SHIFT * cases), cases).interval, TRUE_AUC)
    assert 0.93 <= covered <= 0.97


def test_paired_intervals_cover_the_true_difference():
    cases = np.arange(500) < 100

    def interval(rng):
        first = rng.normal(SHIFT * cases)
        return paired_test(first, first + rng.normal(size=500), cases).interval

    assert 0.93 <= coverage(interval, TRUE_AUC - ndtr(SHIFT / 2)) <= 0.97


def test_intervals_cover_the_truth_when_women_give_two_breasts():
    assert 0.93 <= coverage(lambda rng: two_breasts_each(rng).auc.interval, TRUE_AUC) <= 0.97


def test_intervals_cover_the_truth_under_sampling_weights():
    cases = np.arange(1200) < 100

    def interval(rng):
        scores = rng.normal(SHIFT * cases)
        chance = np.where(cases | (scores > 0.5), 1, 0.2)
        drawn = rng.random(len(cases)) < chance
        return delong(scores[drawn], cases[drawn], weights=1 / chance[drawn]).interval

    assert 0.93 <= coverage(interval, TRUE_AUC) <= 0.97


@pytest.mark.slow
def test_bootstrap_intervals_cover_the_truth_when_women_give_two_breasts():
    def interval(rng):
        return bootstrap_roc(two_breasts_each(rng), 500, seed=rng.integers(2**32)).auc_interval

    assert 0.93 <= coverage(interval, TRUE_AUC) <= 0.97
