"""Simulated cohorts whose truth is known, and the ways to try them."""

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from node.commands.app import app
from training.evaluation.sample import Sample

REPEATS = 2000


def evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def coverage(interval_of, truth):
    rng = np.random.default_rng(1)
    low, high = np.transpose([interval_of(rng) for _ in range(REPEATS)])
    covered = np.mean((low <= truth) & (truth <= high))
    print(f"coverage {covered:.1%}")
    return covered


def sample(score, cancer, *, woman=None, weight=None, years=None):
    count = len(score)
    return Sample(
        score=np.asarray(score, float),
        cancer=np.asarray(cancer, bool),
        woman=np.arange(count) if woman is None else np.asarray(woman),
        weight=np.ones(count) if weight is None else np.asarray(weight, float),
        years=np.full(count, np.nan) if years is None else np.asarray(years, float),
    )


def screening_table(women, seed=0):
    """A consecutive cohort with a column for everything. `true_risk` is for 5 years."""
    rng = np.random.default_rng(seed)
    liability, age = rng.normal(size=women), rng.integers(45, 75, women)
    hazard = 0.005 * np.exp(0.7 * liability + 0.02 * (age - 60))
    onset, end = rng.exponential(1 / hazard), rng.uniform(1, 8, women)
    return pd.DataFrame(
        {
            "patient_id": [f"MRN{number:07}" for number in range(women)],
            "score": 1 / (1 + np.exp(2 - liability)),
            "other": liability + rng.normal(0, 2, women),
            "true_risk": -np.expm1(-5 * hazard),
            "cancer": np.where(onset < end, "yes", "no"),
            "follow_up_years": np.minimum(onset, end).round(3),
            "age": age,
            "density": (28 + 6 * liability + rng.normal(0, 11, women)).clip(1, 90).round(1),
            "device": rng.choice(["Alpha", "Beta"], women, p=[0.7, 0.3]),
        }
    )
