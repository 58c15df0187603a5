"""Lauritzen et al.'s Figure 6: women and cancers by quartile of score and of density."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.stats import fisher_exact

from training.evaluation.sample import Sample

SIZE = 4


@dataclass(frozen=True, kw_only=True)
class Cell:
    count: int
    share: float
    odds_ratio: float | None = None  # against the lowest score and density; None where it has no value
    p: float | None = None  # Fisher's exact test, on the counts


Matrix = list[list[Cell]]  # by score, then by density, each from the lowest


def matrices(
    sample: Sample, density_band: np.ndarray, cancers: Mapping[str, np.ndarray]
) -> dict[str, Matrix]:
    """The matrix of "everyone", and one for each named set of cancers against the healthy."""
    cell_of_row = sample.bands(SIZE, healthy=True) * SIZE + density_band

    def tally(rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        cells = cell_of_row[rows]
        return np.bincount(cells, minlength=SIZE**2), np.bincount(cells, sample.weight[rows], SIZE**2)

    counts, weights = tally(slice(None))
    shares = weights / weights.sum()
    found = {
        "everyone": [Cell(count=int(n), share=float(part)) for n, part in zip(counts, shares, strict=True)]
    }
    healthy = tally(~sample.cancer)
    found |= {name: _against(healthy, *tally(rows)) for name, rows in cancers.items() if rows.any()}
    return {name: [cells[at : at + SIZE] for at in range(0, SIZE**2, SIZE)] for name, cells in found.items()}


def _against(healthy: tuple[np.ndarray, np.ndarray], counts: np.ndarray, weights: np.ndarray) -> list[Cell]:
    healthy_counts, healthy_weights = healthy
    cells = []
    for at in range(SIZE**2):
        divisor = healthy_weights[at] * weights[0]
        table = [[counts[at], healthy_counts[at]], [counts[0], healthy_counts[0]]]
        cells.append(
            Cell(
                count=int(counts[at]),
                share=float(weights[at] / weights.sum()),
                odds_ratio=float(weights[at] * healthy_weights[0] / divisor) if divisor else None,
                p=float(fisher_exact(table).pvalue) if at and all(map(any, table)) else None,
            )
        )
    return cells
