"""Where contrast arrived, by the pixels. Headers propose the phases and their order; this confirms them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage

from engine.errors import Reason, Refusal
from engine.mri import sequences
from engine.mri.findings import Grid
from engine.mri.grids import smoothed, voxel_ml
from engine.mri.phases import ORDER_UNKNOWN, Phase, times_s
from engine.mri.series import NO_CONTRAST, NO_PRE_CONTRAST

_LEAST_ENHANCING_ML = 0.1
_LEAST_GAIN_STEP = 1.2
_SHORTEST_STEP_S = 45
_LONGEST_FIRST_STEP_S = 120


def confirmed_phases(phases: Sequence[Phase], volumes: Sequence[np.ndarray], grid: Grid) -> list[int]:
    """Which phases to use: the last before contrast, then those after. `volumes` are copies on `grid`."""
    soft = [smoothed(volume, grid, 1.0) for volume in volumes]
    alike = _of_one_kind(soft)
    first = phases[alike[0]]
    by_numbers = first.images[0].temporal_index is None and times_s([phases[i] for i in alike]) is None
    if by_numbers and not _every_slice_enhances([volumes[index] for index in alike], first, grid):
        raise Refusal(Reason.PHASE_ORDER_UNKNOWN, ORDER_UNKNOWN)
    level = float(np.percentile(soft[alike[0]][::2, ::2, ::2], 95))

    def risen_ml(before: int, after: int, factor: float = 1.4) -> float:
        """What is brighter than anything within a voxel of it was, which motion cannot explain."""
        near = ndimage.maximum_filter(soft[before], 3)
        return np.count_nonzero(soft[after] > np.maximum(factor * near, near + 0.15 * level)) * voxel_ml(grid)

    risen = [0.0, *(risen_ml(alike[0], index) for index in alike[1:])]
    peak = alike[int(np.argmax(risen))]
    if max(risen) < max(_LEAST_ENHANCING_ML, 5 * risen_ml(peak, alike[0])):
        changes_ml = risen_ml(alike[-1], alike[0], 1.1) + risen_ml(alike[0], alike[-1], 1.1)
        if changes_ml > 1 or sequences.says_contrast(first.images[0].header):
            raise Refusal(Reason.NO_PRE_CONTRAST, NO_PRE_CONTRAST)
        raise Refusal(Reason.NO_CONTRAST, NO_CONTRAST)
    arrival = next(index for index, ml in enumerate(risen) if ml > 0.1 * max(risen))
    used = alike[arrival - 1 :]
    return _thinned(used, times_s([phases[index] for index in used]))


def receiver_gains(phases: Sequence[Phase], volumes: Sequence[np.ndarray]) -> list[float]:
    """Each phase's gain against the first's. A scanner may tune itself between series and not say so.

    Air and fat take up no contrast, so the darker voxels show it. Within 20% a change could be enhancement.
    """
    gains = [1.0]
    for (earlier, before), (later, after) in pairwise(zip(phases, volumes, strict=True)):
        before, after = (ndimage.uniform_filter(volume[::2, ::2, ::2], 2) for volume in (before, after))
        both, step = before * after, 1.0
        if earlier.series_uid != later.series_uid and (seen := (before > 0) & (after > 0)).any():
            dark = seen & (both <= np.percentile(both[seen], 40))
            low, middle, high = np.percentile(after[dark] / before[dark], (25, 50, 75)).tolist()
            # Another kind of image differs from place to place, and a gain does not.
            step = middle if high < 1.3 * low and max(middle, 1 / middle) > _LEAST_GAIN_STEP else 1.0
        gains.append(gains[-1] * step)
    return gains


def capped_times_s(phases: Sequence[Phase]) -> tuple[float, ...] | None:
    """The pre-contrast phase can be long before the injection, so its gap is at most the next one."""
    if (times := times_s(phases)) is None:
        return None
    excess = max(0.0, times[1] - (times[2] - times[1] if len(times) > 2 else _LONGEST_FIRST_STEP_S))
    return (0.0, *(time - excess for time in times[1:]))


def _of_one_kind(volumes: Sequence[np.ndarray]) -> list[int]:
    """The largest set of phases whose unenhanced tissue looks the same.

    Subtractions and series without fat saturation can carry a phase's own header.
    """
    samples = [volume[::2, ::2, ::2].ravel() for volume in volumes]
    tissues = [sample > 0.3 * np.percentile(sample, 95) for sample in samples]

    def alike(a: int, b: int) -> bool:
        tissue = tissues[a] | tissues[b]
        if not tissue.any():
            return True
        ratio = (np.abs(samples[a][tissue]) + 1e-6) / (np.abs(samples[b][tissue]) + 1e-6)
        return bool(np.mean((ratio > 0.75) & (ratio < 1.33)) > 0.25)

    numbers = range(len(volumes))
    sets = [[b for b in numbers if a == b or alike(a, b)] for a in numbers[:3]]
    return max(sets, key=len)


def _every_slice_enhances(volumes: Sequence[np.ndarray], phase: Phase, grid: Grid) -> bool:
    """Shuffled numbers deal each slice's phases out differently, so some slices darken."""
    across = np.abs(phase.images[0].matrix.directions[0] @ grid.affine[:3, :3] / grid.spacing_mm).argmax()
    signal = np.array([np.moveaxis(volume, across, 0).mean(axis=(1, 2)) for volume in volumes])
    gains = signal - signal[0]
    return bool(np.mean(gains.min(axis=0) < -0.25 * np.abs(gains).max(axis=0).mean()) < 0.05)


def _thinned(used: list[int], times: Sequence[float] | None) -> list[int]:
    """Of a fast series, a phase every minute and the last: the thresholds are meant for that pace."""
    if times is None or times[-1] < _SHORTEST_STEP_S or np.median(np.diff(times)) >= _SHORTEST_STEP_S:
        return used
    stride = int(np.ceil(60 / np.median(np.diff(times))))
    return sorted({*used[::stride], used[-1]})
