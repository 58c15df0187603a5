"""`breastrisk evaluate` on a million scored exams, and DeLong's interval beside the usual fast form."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import rankdata

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.memory import cost_of
from benchmarks.timing import Row, alternate
from tests.system.programs import breastrisk
from training.evaluation.auc import delong

EXAMS = 1_000_000
LIMIT_S, LIMIT_GB = 60, 2


def simulated_exams() -> pd.DataFrame:
    """Two scores, and every column that adds to the report. Women have one exam or several."""
    rng = np.random.default_rng(0)
    liability = rng.normal(size=EXAMS)
    onset, end = rng.exponential(200 * np.exp(-0.7 * liability)), rng.uniform(1, 8, EXAMS)
    return pd.DataFrame(
        {
            "woman": rng.integers(10**9, 10**9 + EXAMS, EXAMS),
            "score": 1 / (1 + np.exp(2 - liability)),
            "other": liability + rng.normal(size=EXAMS),
            "cancer": (onset < end).astype(int),
            "follow_up_days": (365.25 * np.minimum(onset, end)).astype(int),
            "age": rng.integers(40, 75, EXAMS),
            "density": rng.normal(28 + 6 * liability, 11).clip(1, 90).round(1),
            "device": rng.choice(["Alpha", "Beta", "Gamma"], EXAMS),
        }
    )


def whole_command(exams: pd.DataFrame) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        exams.to_csv(table := Path(folder, "scores.csv"), index=False)
        columns = ["--score", "score", "--score", "other", "--outcome", "cancer", "--consecutive"]
        cost = cost_of(breastrisk("evaluate", table, "--out", folder, *columns))
    used = f"{cost.peak_mb / 1000:.2f} GB of {LIMIT_GB}, {cost.cpu_s:.0f} CPU-s"
    if cost.peak_mb > 1000 * LIMIT_GB:
        raise RuntimeError(f"evaluate used {used}.")
    work = f"Evaluate a million exams ({used})"
    return Row(work=work, baseline="the limit", ours_s=cost.wall_s, baseline_s=LIMIT_S, target=1)


def fast_delong(score: np.ndarray, cancer: np.ndarray) -> tuple[float, float]:
    """The usual O(n log n) form, by midranks: Sun and Xu, IEEE Signal Processing Letters 2014;21:1389."""
    ranks = rankdata(score)
    cases = (ranks[cancer] - rankdata(score[cancer])) / (~cancer).sum()
    controls = (ranks[~cancer] - rankdata(score[~cancer])) / cancer.sum()
    return cases.mean(), cases.var(ddof=1) / len(cases) + controls.var(ddof=1) / len(controls)


def interval(exams: pd.DataFrame) -> Row:
    data = exams["score"].to_numpy(), exams["cancer"].to_numpy(bool)
    ours = delong(*data)
    np.testing.assert_allclose((ours.value, ours.variance), fast_delong(*data))
    seconds = alternate({"ours": lambda: delong(*data), "midranks": lambda: fast_delong(*data)}, rounds=5)
    return Row(
        work="DeLong's interval for a million scores",
        baseline="Sun and Xu's method with SciPy",
        ours_s=seconds["ours"],
        baseline_s=seconds["midranks"],
        target=2,
    )


def rows() -> list[Row]:
    exams = simulated_exams()
    return [whole_command(exams), interval(exams)]


if __name__ == "__main__":
    print(*rows(), sep="\n")
