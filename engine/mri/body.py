"""The body's outline and the breasts that stand out from it. Volumes are upright: (up, back, left).

Suppressed fat can be as dark as air, so the body is whatever lies behind the skin.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from engine.mri.findings import Grid
from engine.mri.grids import main_parts, smoothed

_LEAST_CLEFT_MM = 12
_LEAST_APART_MM = 80


@dataclass(frozen=True, eq=False)
class Body:
    grid: Grid
    front: (
        np.ndarray
    )  # (up, left): the index of the skin from the front; the grid's depth where there is none
    depth_mm: np.ndarray  # below the skin; 0 in air

    def fat_is_dark(self, pre: np.ndarray, late: np.ndarray) -> bool:
        """Fat hardly enhances. So it is suppressed if the brightest tissue under the skin does."""
        behind_mm = (np.arange(pre.shape[1])[:, None] - self.front[:, None]) * self.grid.spacing_mm[1]
        forward = self.front <= np.median(self.front[self.front < pre.shape[1]])
        near = (self.depth_mm > 0) & (behind_mm < 40) & forward[:, None]
        signal, gain = (pre + late)[near], (late - pre)[near]
        low, high = np.percentile(signal, (30, 80))
        dark, bright = (
            np.median(gain[part] / (signal[part] + 1e-6)) for part in (signal <= low, signal >= high)
        )
        return bool(bright > min(0.04, dark / 2))


@dataclass(frozen=True)
class Mound:
    """A breast as the outline shows it."""

    apex: tuple[int, int, int]
    columns: slice  # its share of the grid from right to left
    height_mm: float  # above the lowest skin beside, above or below it
    cleft: tuple[int, int] | None  # (back, left) of the skin over the breastbone, when both breasts are there


def find_body(signal: np.ndarray, grid: Grid) -> Body | None:
    """`signal` is the mean of the phases, which has the least noise."""
    soft = smoothed(signal, grid, 1.2)
    air, bright = _air_level(soft), np.percentile(soft[::2, ::2, ::2], 98)
    highest, lowest = ndimage.maximum_filter(soft, 3), ndimage.minimum_filter(soft, 3)
    # Blur carries bright skin out into the air, so a voxel must also reach a share of its brightest neighbour.
    tissue = soft > np.maximum(min(1.15 * air + 0.02 * bright, 0.4 * bright), air + 0.3 * (highest - air))
    # Air near the coil is hazy, but far darker than the body beside it, which also begins with an edge.
    around = ndimage.uniform_filter(soft, np.ceil(40 / grid.spacing_mm).astype(int))
    solid = (
        tissue & (soft > air + 0.45 * (around - air)) & ((lowest < 0.82 * highest) | (soft > 0.3 * bright))
    )
    solid &= main_parts(ndimage.maximum_filter(solid, 3))
    if not solid.any():
        return None
    depth = grid.shape[1]
    front = ndimage.median_filter(np.where(solid.any(axis=1), solid.argmax(axis=1), depth), 5, mode="nearest")
    front = ndimage.grey_opening(front, 3, mode="nearest")  # fills pits where the skin is faint
    if front.min() == depth:
        return None
    outside = np.arange(depth)[:, None] < front[:, None]
    outside |= _overhung(outside, ~ndimage.maximum_filter(tissue, 3)) & ~tissue
    depth_mm = ndimage.distance_transform_edt(~outside, grid.spacing_mm) if outside.any() else 99.0
    return Body(grid, front, np.broadcast_to(depth_mm, grid.shape).astype(np.float32))


def find_mounds(body: Body) -> list[Mound]:
    """One or two, from her right to her left."""
    spacing = body.grid.spacing_mm
    forward_mm = -spacing[1] * ndimage.gaussian_filter(
        body.front.astype(float), 5 / spacing[::2], mode="nearest"
    )
    skyline = forward_mm.max(axis=0)
    first = int(skyline.argmax())
    lowest_between = np.concatenate(
        [np.minimum.accumulate(skyline[first::-1])[:0:-1], np.minimum.accumulate(skyline[first:])]
    )
    apart = np.abs(np.arange(len(skyline)) - first) * spacing[2] >= _LEAST_APART_MM
    rise = (skyline - lowest_between) * apart
    second = int(rise.argmax())
    shares, cleft = [slice(0, len(skyline))], None
    if rise[second] >= _LEAST_CLEFT_MM:
        low, high = sorted((first, second))
        floor = np.flatnonzero(skyline[low:high] <= skyline[low:high].min() + 4)
        middle = low + int(np.median(floor))
        shares, cleft = (
            [slice(0, middle), slice(middle, len(skyline))],
            (int(np.median(body.front[:, middle])), middle),
        )
    mounds = []
    for columns in shares:
        part = forward_mm[:, columns]
        up, left = np.rint(np.argwhere(part >= part.max() - 0.5).mean(axis=0)).astype(int).tolist()
        left += columns.start
        skin = part[body.front[:, columns] < body.grid.shape[1]]
        height_mm = float(part.max() - np.percentile(skin, 10)) if skin.size else 0.0
        mounds.append(Mound((up, int(body.front[up, left]), left), columns, height_mm, cleft))
    return mounds


def _air_level(signal: np.ndarray) -> float:
    """The commonest of the darker values in the front half, by repeated halving of the densest range."""
    values = np.sort(signal[::2, : max(1, signal.shape[1] // 2) : 2, ::2], axis=None)
    values = values[: max(1, int(0.7 * len(values)))]
    while len(values) > 8:
        half = len(values) // 2
        start = int((values[half : 2 * half] - values[:half]).argmin())
        values = values[start : start + half]
    return float(values.mean())


def _overhung(outside: np.ndarray, clear: np.ndarray) -> np.ndarray:
    """Air that a hanging breast hides from the front: in line, sideways or upward, with air that is seen."""
    hidden = np.zeros_like(outside)
    for axis in (0, 2):
        line = np.zeros((3, 3, 3), bool)
        np.moveaxis(line, axis, 0)[:, 1, 1] = True
        runs, count = ndimage.label(clear, line)
        reached = np.zeros(count + 1, bool)
        reached[runs[outside & clear]] = True
        hidden |= reached[runs]
    return ndimage.maximum_filter(ndimage.minimum_filter(hidden, 3), 5)
