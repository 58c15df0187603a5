import numpy as np
import pandas as pd

from training.cohort import Outcome
from training.evaluation.auc import auc
from training.texture.combining import factors_of, fit_risk_factors


def draw_women(seed, count=8000):
    rng = np.random.default_rng(seed)
    women = pd.DataFrame({"texture": rng.random(count), "age": rng.integers(50, 70, count), "weight": 1.0})
    women = women.assign(clips=(rng.random(count) < 0.1) * 1.0, percent_density=rng.uniform(5, 60, count))
    women["log_odds"] = -12 + 2 * women["texture"] + 0.12 * women["age"] + women["clips"]
    cancer = women["log_odds"] + rng.logistic(size=count) > 0
    return women.assign(outcome=np.where(cancer, Outcome.LONG_TERM, Outcome.HEALTHY), cancer=cancer)


def test_risk_factors_add_nearly_all_that_they_can_to_texture():
    women, others = draw_women(0), draw_women(1)
    network = fit_risk_factors(women, women["texture"], seed=0)
    combined = auc(network(factors_of(others, others["texture"])), others["cancer"])
    assert combined > auc(others["texture"], others["cancer"]) + 0.05
    assert combined > auc(others["log_odds"], others["cancer"]) - 0.025


def test_unknown_clips_are_not_read_as_none():
    women = draw_women(0, count=2000).assign(clips=np.nan)
    assert fit_risk_factors(women, women["texture"], seed=0) is None
