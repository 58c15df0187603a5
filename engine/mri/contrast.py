"""Where contrast arrived, by the pixels. Headers propose the phases and their order; this confirms them."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from scipy import ndimage

from engine.errors import Reason, Refusal
from engine.mri import sequences
from engine.mri.body import Body
from engine.mri.filters import dilated, smoothed
from engine.mri.findings import Grid
from engine.mri.grids import voxel_ml
from engine.mri.phases import ORDER_UNKNOWN, Phase, times_s
from engine.mri.series import NO_CONTRAST, NO_PRE_CONTRAST
from engine.mri.threads import in_threads

_LEAST_ENHANCING_ML = 0.1
_LEAST_GAIN_STEP = 1.2
_OTHER_KIND = 1.5
_SHORTEST_STEP_S = 45
_LONGEST_FIRST_STEP_S = 120


def confirmed_phases(phases: Sequence[Phase], volumes: Sequence[np.ndarray], body: Body) -> list[int]:
    """Which phases to use: the last before contrast, then those after. `volumes` are on the body's grid."""
    grid = body.grid
    soft = in_threads(lambda volume: smoothed(volume, grid, 1.0), volumes)
    alike = _of_one_kind([volume[body.subcutaneous] for volume in soft])
    first, times = phases[alike[0]], times_s([phases[index] for index in alike])
    by_numbers = first.images[0].temporal_index is None and times is None
    if by_numbers and not _every_slice_enhances([volumes[index] for index in alike], first, grid):
        raise Refusal(Reason.PHASE_ORDER_UNKNOWN, ORDER_UNKNOWN)
    level = float(np.percentile(soft[alike[0]][::2, ::2, ::2], 95))
    brightest_near = cache(lambda index: dilated(soft[index]))

    def risen_ml(before: int, after: int, factor: float = 1.4) -> float:
        """What is brighter than anything within a voxel of it was, which motion cannot explain."""
        near = brightest_near(before)
        return np.count_nonzero(soft[after] > np.maximum(factor * near, near + 0.15 * level)) * voxel_ml(grid)

    # Contrast arrives within a step. Gland can gain as much, but slowly and long after.
    steps = list(zip(_a_step_before(alike, times), alike[1:], strict=True))
    risen = [0.0, *(risen_ml(*step) for step in steps)]
    before, peak = steps[int(np.argmax(risen[1:]))] if steps else (alike[0], alike[0])
    if max(risen) < max(_LEAST_ENHANCING_ML, 5 * risen_ml(peak, before)):
        changes_ml = risen_ml(alike[-1], alike[0], 1.1) + risen_ml(alike[0], alike[-1], 1.1)
        if changes_ml > 1 or sequences.says_contrast(first.images[0].header):
            raise Refusal(Reason.NO_PRE_CONTRAST, NO_PRE_CONTRAST)
        raise Refusal(Reason.NO_CONTRAST, NO_CONTRAST)
    arrival = next(index for index, ml in enumerate(risen) if ml > 0.1 * max(risen))
    used = alike[arrival - 1 :]
    return _thinned(used, times_s([phases[index] for index in used]))


def receiver_gains(phases: Sequence[Phase], volumes: Sequence[np.ndarray], body: Body) -> list[float]:
    """Each phase's gain against the first's. A scanner may tune itself between series and not say so.

    Air and fat take up no contrast, and a gain changes both alike. Within 20% a change could be enhancement.
    """
    gains = [1.0]
    for (earlier, before), (later, after) in pairwise(zip(phases, volumes, strict=True)):
        step = 1.0
        if earlier.series_uid != later.series_uid:
            fat = np.median(_ratios(before[body.subcutaneous], after[body.subcutaneous]))
            air = _ratio_of_the_darkest(before[::2, ::2, ::2], after[::2, ::2, ::2])
            if min(_factor(air), _factor(fat)) > _LEAST_GAIN_STEP > _factor(fat / air):
                step = air
        gains.append(gains[-1] * step)
    return gains


def capped_times_s(phases: Sequence[Phase]) -> tuple[float, ...] | None:
    """The pre-contrast phase can be long before the injection, so its gap is at most the next one."""
    if (times := times_s(phases)) is None:
        return None
    excess = max(0.0, times[1] - (times[2] - times[1] if len(times) > 2 else _LONGEST_FIRST_STEP_S))
    return (0.0, *(time - excess for time in times[1:]))


def _of_one_kind(fat: Sequence[np.ndarray]) -> list[int]:
    """The largest set of phases in which the fat under the skin looks the same.

    Subtractions and series without fat saturation can carry a phase's own header.
    """

    def alike(a: int, b: int) -> bool:
        low, high = np.percentile(_ratios(fat[a], fat[b]), (25, 75))
        return bool(low < _OTHER_KIND and high > 1 / _OTHER_KIND)

    numbers = range(len(fat))
    return max(([b for b in numbers if alike(a, b)] for a in numbers[:3]), key=len)


def _a_step_before(indices: list[int], times: Sequence[float] | None) -> list[int]:
    """For each phase but the first, the one before it; in a fast series, the last that is 45 s before it."""
    if times is None:
        return indices[:-1]
    return [indices[max(0, bisect_right(times, time - _SHORTEST_STEP_S) - 1)] for time in times[1:]]


def _ratio_of_the_darkest(before: np.ndarray, after: np.ndarray) -> float:
    before, after = ndimage.uniform_filter(before, 2), ndimage.uniform_filter(after, 2)
    both, seen = before * after, (before > 0) & (after > 0)
    if not seen.any():
        return 1.0
    dark = seen & (both <= np.percentile(both[seen], 40))
    return float(np.median(_ratios(before[dark], after[dark])))


def _ratios(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return (np.abs(after) + 1e-6) / (np.abs(before) + 1e-6)


def _factor(ratio: float) -> float:
    return max(ratio, 1 / ratio)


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
