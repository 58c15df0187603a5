"""The air's brightness, and how it drifts across a volume. Volumes are upright: (up, back, left)."""

import numpy as np

from engine.mri.filters import smoothed
from engine.mri.findings import Grid
from engine.mri.grids import Upright, resampled

_BLOCK_MM = 8
_DARK_QUANTILE = 0.2
_AIR_SPREAD = 0.15  # of its logarithm, around the fitted level


def air_level(signal: np.ndarray) -> float:
    """The commonest of the darker values in the front half, by repeated halving of the densest range."""
    values = np.sort(signal[::2, : max(1, signal.shape[1] // 2) : 2, ::2], axis=None)
    values = values[: max(1, int(0.7 * len(values)))]
    while len(values) > 8:
        half = len(values) // 2
        start = int((values[half : 2 * half] - values[:half]).argmin())
        values = values[start : start + half]
    return float(values.mean())


def shading_of_air(signal: np.ndarray, grid: Grid) -> np.ndarray:
    """A factor of about 1 for each voxel.

    A scanner that evens out its coil lifts the noise in dim corners above the fat elsewhere. Once that is
    divided out, one threshold finds the skin everywhere. Air that was set to zero shows nothing.
    """
    if air_level(signal) <= 1e-3 * np.percentile(signal[::2, ::2, ::2], 98):
        return np.ones_like(signal)
    blocks = Upright(grid, _BLOCK_MM)
    level = np.log(np.maximum(blocks.reduce(signal), 1e-4 * signal.max()))

    def airiness(excess: np.ndarray) -> np.ndarray:
        before_skin = np.maximum.accumulate(excess, axis=1) < 2 * _AIR_SPREAD
        return np.exp(-0.5 * (excess / _AIR_SPREAD) ** 2) * before_skin + 1e-9

    air = _lower_plane(level)
    for _ in range(5):
        air = _plane(level, airiness(level - air))
    for _ in range(3):
        weights = airiness(level - air)
        total, weight = (smoothed(part, blocks.grid, 25) for part in (weights * (level - air), weights))
        air += total / (weight + 0.05)
    return np.exp(resampled(air - np.median(air), blocks.grid, grid))


def _lower_plane(level: np.ndarray) -> np.ndarray:
    """The plane through the darker values: quantile regression, by reweighted least squares."""
    plane = _plane(level, np.ones_like(level))
    for _ in range(15):
        pull = np.abs(_DARK_QUANTILE - (level < plane)) / np.maximum(np.abs(level - plane), 0.02)
        plane = _plane(level, pull)
    return plane


def _plane(level: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted least squares. Along an axis that the weights hardly span, the plane stays flat."""
    ramps = np.vstack([np.ones(level.size), np.indices(level.shape).reshape(3, -1)])
    weighted = ramps * (weights / weights.sum()).ravel()
    normal = weighted @ ramps.T + np.diag([0, 0.15, 0.15, 0.15])
    return (np.linalg.solve(normal, weighted @ level.ravel()) @ ramps).reshape(level.shape)
