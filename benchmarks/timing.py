"""Side-by-side timing. Needs only the standard library."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

HEADER = "| work | baseline | ours | baseline's | speed-up | target | |\n|---|---|--:|--:|--:|--:|---|"


@dataclass(frozen=True, kw_only=True)
class Row:
    """One line of the speed table."""

    work: str
    baseline: str
    ours_s: float
    baseline_s: float
    target: float  # the least acceptable baseline time over ours

    @property
    def ratio(self) -> float:
        return self.baseline_s / self.ours_s

    def __str__(self) -> str:
        verdict = "met" if self.ratio >= self.target else "**missed**"
        return (
            f"| {self.work} | {self.baseline} | {self.ours_s:.3g} s | {self.baseline_s:.3g} s "
            f"| {self.ratio:.2f}× | {self.target:g}× | {verdict} |"
        )


def tenfold_row(work: str, few: int, few_s: float, many_s: float) -> Row:
    """Ten times the work may take at most ten times as long."""
    baseline = f"ten times the time for {few}"
    return Row(work=work, baseline=baseline, ours_s=many_s, baseline_s=10 * few_s, target=1)


def alternate(contenders: Mapping[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """Each contender's median wall seconds, taking turns so that noise falls on all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}
