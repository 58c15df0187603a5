import numpy as np
import pandas as pd
import pytest

from training.cohort import Outcome
from training.texture.leaks import find_leaks


@pytest.fixture
def women():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "outcome": rng.choice([Outcome.HEALTHY, Outcome.INTERVAL], 20_000, p=[0.97, 0.03]),
            "device": rng.choice(["A", "B"], 20_000),
            "views": rng.choice([0b1111, 0b0111], 20_000, p=[0.95, 0.05]),
            "year": rng.integers(2012, 2016, 20_000),
        }
    )


def test_a_fair_cohort_gets_no_warning(women):
    assert find_leaks(women) == []
    assert find_leaks(women.assign(device="A", views=0b1111, year=2012)) == []


@pytest.mark.parametrize(
    ("column", "value", "trait"),
    [("device", "C", "device"), ("views", 0b0101, "number of views"), ("year", 2019, "exam year")],
)
def test_a_few_cancers_from_elsewhere_are_noticed(women, column, value, trait):
    women.loc[women.index[women["outcome"] == Outcome.INTERVAL][:20], column] = value
    (warning,) = find_leaks(women)
    assert warning.startswith(f"The {trait} predicts the outcome: 100.0% of the 20 women")
