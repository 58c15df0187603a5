import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from tests.training.evaluation.cohorts import coverage, sample
from training.evaluation.matrices import matrices
from training.evaluation.operating import Targets, omission, re_evaluation
from training.evaluation.shares import share


@pytest.mark.parametrize(
    ("count", "total", "interval_pct"),
    [
        (1496, 9350, (15.3, 16.8)),
        (56, 167, (26.4, 41.2)),
        (4, 167, (0.7, 6.0)),
        (60, 115, (42.7, 61.6)),
        (82, 115, (62.1, 79.4)),
        (53, 82, (53.3, 74.9)),
        (18, 115, (9.5, 23.6)),  # misprinted in the paper
        (0, 10, (0, 30.8)),
        (10, 10, (69.2, 100)),
    ],
)
def test_the_mri_papers_intervals_are_reproduced(count, total, interval_pct):
    found = share(np.arange(total) < count, np.ones(total))
    assert tuple(round(100 * end, 1) for end in found.interval) == interval_pct


def test_intervals_of_a_weighted_share_cover_the_truth():
    def interval(rng):
        hits = rng.random(5000) < 0.05
        weights = np.where(hits, 1.0, 10.0)
        drawn = rng.random(5000) < 1 / weights
        return share(hits[drawn], weights[drawn]).interval

    assert 0.93 <= coverage(interval, 0.05) <= 0.97


def test_the_mri_papers_test_against_omission_at_random_is_reproduced():
    rank = np.arange(9350)
    cancer = ((rank >= 1000) & (rank < 1007)) | (rank >= 9350 - 160)
    [point] = omission(sample(rank, cancer), Targets(percentiles=(16,), npv=())).points
    assert (point.effort.count, point.cancers.count, round(point.at_random.missed)) == (1496, 7, 27)
    assert (round(point.at_random.z, 1), round(point.at_random.p, 4)) == (3.4, 0.0007)


@given(
    st.lists(st.tuples(st.integers(0, 8), st.booleans(), st.integers(1, 3)), min_size=2),
    st.sampled_from([0.25, 0.5, 0.8, 1]),
)
def test_a_target_gives_the_widest_threshold_that_meets_it(rows, target):
    score, cancer, weight = np.transpose(rows)
    cancer = np.r_[True, False, cancer[2:]].astype(bool)
    cohort, targets = (
        sample(score, cancer, weight=weight),
        Targets(percentiles=(), npv=(target,), ppv=(target,)),
    )
    for tradeoff, sign, right in ((omission, 1, ~cancer), (re_evaluation, -1, cancer)):
        choices = [sign * score <= sign * cut for cut in score]
        counts = [rows.sum() for rows in choices if np.average(right[rows], weights=weight[rows]) >= target]
        curve = tradeoff(cohort, targets)
        [point] = curve.points
        assert not point.effort or pytest.approx(point.effort.value) in curve.efforts
        assert (point.effort.count if point.effort else None) == max(counts, default=None)


def test_weights_count_as_copies_of_their_rows():
    rng = np.random.default_rng(0)
    score, cancer, weight = rng.random(300), rng.random(300) < 0.2, rng.integers(1, 5, 300)
    weighted, copied = (
        sample(score, cancer, weight=weight),
        sample(score.repeat(weight), cancer.repeat(weight)),
    )
    for tradeoff in (omission, re_evaluation):
        first, second = (tradeoff(one, Targets()) for one in (weighted, copied))
        assert first.precisions == pytest.approx(second.precisions)
        assert first.points[0].precision.value == pytest.approx(second.points[0].precision.value)


def test_the_matrix_cuts_at_the_healthy_womens_quartiles():
    healthy_score, healthy_density = np.arange(160), np.arange(160) % 4
    score = np.r_[healthy_score, [5] * 2, [500] * 30]
    density, cancer = np.r_[healthy_density, [0] * 2, [2] * 30], np.arange(192) >= 160
    found = matrices(sample(score, cancer), density, {"cancer": cancer})
    assert [cell.count for cell in found["everyone"][3]] == [10, 10, 40, 10]
    top = found["cancer"][3][2]
    assert (top.share, top.odds_ratio) == (30 / 32, 15)
    assert top.p == fisher_exact([[30, 10], [2, 10]]).pvalue
