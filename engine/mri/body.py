"""The body's outline and the breasts that stand out from it. Volumes are upright: (up, back, left).

Suppressed fat can be as dark as air, so the body is whatever lies behind the skin.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from engine.mri.filters import dilated, distance_mm, eroded, smoothed
from engine.mri.findings import Grid
from engine.mri.grids import main_parts
from engine.mri.shading import air_level, shading_of_air

_LEAST_CLEFT_MM = 12
_LEAST_APART_MM = 80
_FARTHEST_NIPPLE_MM = 150  # from the midline
_UNEQUAL_MM = 35
_OVER_SUPPRESSED_FAT = 1.27


@dataclass(frozen=True, eq=False)
class Body:
    grid: Grid
    front: np.ndarray  # (up, left): the skin's index from the front; the grid's depth where there is none
    depth_mm: np.ndarray  # below the skin; 0 in air

    @cached_property
    def subcutaneous(self) -> np.ndarray:
        """The layer under the skin, where even the densest breast has fat."""
        return (self.depth_mm > 4) & (self.depth_mm < 9)

    def fat_is_dark(self, pre: np.ndarray, late: np.ndarray) -> bool:
        """Vessels and gland outshine suppressed fat, before contrast and after; bright fat they reach."""
        forward = np.arange(pre.shape[1])[:, None] < np.percentile(self.front[self.front < pre.shape[1]], 75)
        layer = self.subcutaneous & forward
        window = np.ceil(40 / self.grid.spacing_mm).astype(int)
        total, share = (
            ndimage.uniform_filter(part, window) for part in (pre * layer, layer.astype(np.float32))
        )
        if not (near := forward & (self.depth_mm > 4) & (share > 0.03)).any():
            return True
        fat = total[near] / share[near] + 1e-6
        before = ndimage.uniform_filter(pre, 3)[near] / fat
        if np.percentile(before, 99) < _OVER_SUPPRESSED_FAT:
            return False
        risen = (late - dilated(pre))[near] / fat  # by more than motion can explain
        enhancing = risen >= np.percentile(risen, 99)
        both = np.median(before[enhancing]) * np.median((late[near] / fat)[enhancing])
        return bool(np.sqrt(abs(both)) > _OVER_SUPPRESSED_FAT)


@dataclass(frozen=True)
class Mound:
    """A breast as the outline shows it."""

    apex: tuple[int, int, int]
    tip_radius_mm: float  # how far from the apex the skin reaches as far forward
    columns: slice  # its share of the grid from right to left
    height_mm: float  # above the lowest skin beside, above or below it
    cleft: tuple[int, int] | None  # (back, left) of the skin over the breastbone, when both breasts are there


def find_body(signal: np.ndarray, grid: Grid) -> Body | None:
    """`signal` is the mean of the phases, which has the least noise."""
    soft = smoothed(signal / shading_of_air(signal, grid), grid, 1.2)
    air, bright = air_level(soft), np.percentile(soft[::2, ::2, ::2], 98)
    ripple = np.percentile(np.abs(np.diff(soft[::2, : soft.shape[1] // 2 + 4 : 3, ::2], axis=1)), 30)
    clear_of_air = max(1.15 * air + 0.02 * bright, air + 5 * ripple)
    highest, lowest = dilated(soft), eroded(soft)
    # Blur carries bright skin out into the air, so a voxel must reach a share of its brightest neighbour.
    tissue = soft > np.maximum(min(clear_of_air, 0.4 * bright), air + 0.3 * (highest - air))
    # Air near the coil is hazy, but far darker than the body beside it, which also begins with an edge.
    around = ndimage.uniform_filter(soft, np.ceil(40 / grid.spacing_mm).astype(int))
    solid = (
        tissue & (soft > air + 0.45 * (around - air)) & ((lowest < 0.82 * highest) | (soft > 0.3 * bright))
    )
    solid &= main_parts(dilated(solid))
    if not solid.any():
        return None
    depth = grid.shape[1]
    front = ndimage.median_filter(np.where(solid.any(axis=1), solid.argmax(axis=1), depth), 5, mode="nearest")
    front = ndimage.grey_opening(front, 3, mode="nearest")  # fills pits where the skin is faint
    if front.min() == depth:
        return None
    outside = np.arange(depth)[:, None] < front[:, None]
    outside |= _overhung(outside, ~dilated(tissue)) & ~tissue
    # With no air in view, the skin is taken to be the first row.
    outside[:, 0] |= not outside.any()
    body = Body(grid, front, distance_mm(outside, grid))
    return body if body.subcutaneous.any() else None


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
    rises = apart & (skyline - lowest_between >= _LEAST_CLEFT_MM)
    shares, cleft = [slice(0, len(skyline))], None
    second = int(np.where(rises, skyline, -np.inf).argmax())  # an arm rises too, but from further back
    if rises.any() and _are_a_pair(body.grid, skyline, first, second):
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
        tip = np.argwhere(part >= part.max() - 0.5)
        up, left = np.rint(tip.mean(axis=0)).astype(int).tolist()
        radius_mm = float(np.linalg.norm((tip - (up, left)) * spacing[::2], axis=1).max())
        left += columns.start
        skin = part[body.front[:, columns] < body.grid.shape[1]]
        height_mm = float(part.max() - np.percentile(skin, 10)) if skin.size else 0.0
        mounds.append(Mound((up, int(body.front[up, left]), left), radius_mm, columns, height_mm, cleft))
    return mounds


def _are_a_pair(grid: Grid, skyline: np.ndarray, first: int, second: int) -> bool:
    """Unlike a breast and an arm, two breasts straddle the midline or reach about as far forward."""
    up, back = np.divide(grid.shape[:2], 2)
    leftward_mm = grid.to_lps_mm(np.array([(up, back, first), (up, back, second)]))[:, 0]
    straddle = leftward_mm.prod() < 0 and abs(leftward_mm[1]) < _FARTHEST_NIPPLE_MM
    return bool(straddle or skyline[first] - skyline[second] < _UNEQUAL_MM)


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
    return dilated(eroded(hidden), 2)
