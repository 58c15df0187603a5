"""The ROC curve with bootstrap intervals. Women are resampled, each with all her exams and breasts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from training.evaluation.sample import Sample

FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)
MOST_RESAMPLES, FEWEST_RESAMPLES = 2000, 500
_DRAWS = 400_000_000  # in all, where that gives a number of resamples between those two
_DRAWS_AT_ONCE = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Roc:
    resamples: int
    auc_interval: tuple[float, float]  # 95%, by percentiles
    false_positive_rates: list[float]  # of this band, and of every score's curve
    sensitivities_low: list[float]
    sensitivities_high: list[float]


def sensitivities(sample: Sample) -> list[float]:
    """The curve, at `FALSE_POSITIVE_RATES`."""
    rates = _rates(np.r_[sample.levels.others[::-1], sample.levels.cancers[::-1]][None])
    return _on_grid(rates[0][0], rates[1][0]).tolist()


def bootstrap_roc(sample: Sample, resamples: int | None = None, seed: int = 0) -> Roc:
    resamples = resamples or int(np.clip(_DRAWS // sample.women, FEWEST_RESAMPLES, MOST_RESAMPLES))
    tally = _tally(sample)
    areas: list[np.ndarray] = []
    curves: list[np.ndarray] = []
    for draws in _draws(tally.shape[0], resamples, np.random.default_rng(seed)):
        false_positives, true_positives = _rates(draws @ tally)
        areas.append(np.trapezoid(true_positives, false_positives))
        curves += map(_on_grid, false_positives, true_positives)
    low, high = np.quantile(np.concatenate(areas), (0.025, 0.975))
    band = np.quantile(curves, (0.025, 0.975), axis=0)
    return Roc(
        resamples=len(curves),
        auc_interval=(float(low), float(high)),
        false_positive_rates=FALSE_POSITIVE_RATES.tolist(),
        sensitivities_low=band[0].tolist(),
        sensitivities_high=band[1].tolist(),
    )


def _tally(sample: Sample) -> sparse.csr_array:
    """Women by steps of the curve: her weight without cancer at each step, then her weight with.

    Neighbouring scores that no cancer has are one step. That changes no curve, and spares a million rows from
    being sorted or summed in order again for each resample.
    """
    has_cancer = sample.levels.cancers > 0
    step = np.cumsum(np.r_[False, has_cancer[1:] | has_cancer[:-1]])
    steps = step[-1] + 1
    column = step[-1] - step[sample.levels.of_row] + steps * sample.cancer
    woman = np.unique(sample.woman, return_inverse=True)[1]
    return sparse.csr_array((sample.weight, (woman, column)), shape=(sample.women, 2 * steps))


def _draws(women: int, resamples: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Blocks of resamples: how often each drew each woman."""
    block = max(_DRAWS_AT_ONCE // women, 1)
    for start in range(0, resamples, block):
        count = min(block, resamples - start)
        drawn = rng.integers(women, size=(count, women)) + women * np.arange(count)[:, None]
        yield np.bincount(drawn.ravel(), minlength=count * women).reshape(count, women)


def _rates(tallies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates as the threshold falls, for each tally that has both outcomes."""
    above = np.pad(tallies.reshape(len(tallies), 2, -1).cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
    above = above[above[:, :, -1].all(axis=1)]
    rates = above / above[:, :, -1:]
    return rates[:, 0], rates[:, 1]


def _on_grid(false_positives: np.ndarray, true_positives: np.ndarray) -> np.ndarray:
    return np.interp(FALSE_POSITIVE_RATES, false_positives, true_positives)
