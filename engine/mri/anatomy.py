"""Each breast's extent, side and nipple. Volumes are upright: (up, back, left)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from engine.errors import Reason, Refusal
from engine.mri.body import Body, Mound, find_mounds
from engine.mri.chest_wall import find_wall, wall_votes
from engine.mri.filters import dilated, smoothed
from engine.mri.findings import Grid
from engine.mri.grids import voxel_ml
from engine.terms import Side

_OFF_MIDLINE_MM = 25
_LEAST_HEIGHT_MM = 25
_FLAT_TIP_MM = 20
_REACH_MM = (110, 35, 100)  # from the nipple up and down, behind the wall under it, and sideways
NO_BREAST = "No breast was found in the dynamic series. Check that these are the right images."


@dataclass(frozen=True, kw_only=True, eq=False)
class Outline:
    side: Side
    mask: np.ndarray  # from the skin to the chest wall
    apex_lps_mm: np.ndarray  # the foremost skin in view
    has_nipple: bool  # the apex can be taken for the nipple


@dataclass(frozen=True, kw_only=True, eq=False)
class Anatomy:
    grid: Grid
    outlines: tuple[Outline, ...]
    depth_mm: np.ndarray  # below the skin
    fat_saturated: bool


def find_anatomy(
    phases: Sequence[np.ndarray], body: Body, *, said_fat_saturated: bool, said_side: Side | None
) -> Anatomy:
    """`phases` need not be registered. What the header said counts only where the pixels are in doubt."""
    signal, grid = np.mean(phases, axis=0), body.grid
    fat_saturated = said_fat_saturated or body.fat_is_dark(phases[0], phases[-1])
    pre, post = (smoothed(phase, grid, 1.5) for phase in phases[:2])
    enhancing = ndimage.minimum_filter(post > pre + np.maximum(0.5 * pre, 0.4 * np.percentile(pre, 95)), 2)
    votes = wall_votes(signal, enhancing, body, fat_saturated)
    parts, _ = ndimage.label(ndimage.binary_erosion(enhancing))
    mounds, outlines = find_mounds(body), []
    for mound, side in zip(mounds, _sides(mounds, grid, said_side), strict=True):
        wall = find_wall(votes, body, mound, 1 if side is Side.LEFT else -1)
        mask = _between(body, mound, wall, parts)
        if mask.any():
            apex_lps_mm, has_nipple = grid.to_lps_mm(np.array(mound.apex)), _ends_in_nipple(mound, grid)
            outlines.append(Outline(side=side, mask=mask, apex_lps_mm=apex_lps_mm, has_nipple=has_nipple))
    if not outlines:
        raise Refusal(Reason.NO_BREAST_FOUND, NO_BREAST)
    return Anatomy(grid=grid, outlines=tuple(outlines), depth_mm=body.depth_mm, fat_saturated=fat_saturated)


def breasts_height_mm(body: Body | None) -> float:
    """0 unless there are two mounds with a cleft, or one beside the midline, as no head or abdomen is."""
    if body is None:
        return 0.0
    mounds = find_mounds(body)
    offsets_mm = [body.grid.to_lps_mm(np.array(mound.apex))[0] for mound in mounds]
    if len(mounds) == 2:
        in_place = offsets_mm[0] < -_OFF_MIDLINE_MM and offsets_mm[1] > _OFF_MIDLINE_MM
    else:
        in_place = abs(offsets_mm[0]) > 2 * _OFF_MIDLINE_MM
    height_mm = min(mound.height_mm for mound in mounds)
    return height_mm if in_place and height_mm >= _LEAST_HEIGHT_MM else 0.0


def _ends_in_nipple(mound: Mound, grid: Grid) -> bool:
    """Not where the field of view cuts the breast, nor where it lies flat on the coil."""
    inset_mm = np.minimum(mound.apex, np.subtract(grid.shape, mound.apex) - 1) * grid.spacing_mm
    return bool(inset_mm[1] > 0 and inset_mm[::2].min() > 3 and mound.tip_radius_mm < _FLAT_TIP_MM)


def _sides(mounds: Sequence[Mound], grid: Grid, said: Side | None) -> list[Side]:
    if len(mounds) == 2:
        return [Side.RIGHT, Side.LEFT]
    leftward_mm = grid.to_lps_mm(np.array(mounds[0].apex))[0]
    seen = Side.LEFT if leftward_mm > 0 else Side.RIGHT
    # She may have been laid with the breast in the middle of the table, but not far beyond it.
    if abs(leftward_mm) > _OFF_MIDLINE_MM * (2 if said is seen.other else 1):
        return [seen]
    if said is None or abs(leftward_mm) > _OFF_MIDLINE_MM:
        raise Refusal(
            Reason.NO_BREAST_FOUND,
            "One breast was imaged near the midline, and neither its position nor a recorded laterality "
            "settles which it is.",
        )
    return [said]


def _between(body: Body, mound: Mound, wall: np.ndarray, enhancing_parts: np.ndarray) -> np.ndarray:
    """From skin to wall, where the two are apart. A mass that the wall cuts goes whole to one side."""
    spacing = body.grid.spacing_mm
    up, back, left = np.ix_(*map(np.arange, body.grid.shape))
    before_mm = (wall[:, None].astype(np.float32) - 0.5 - back.astype(np.float32)) * np.float32(spacing[1])
    sizes = np.bincount(enhancing_parts.ravel())
    in_front = np.bincount(enhancing_parts[before_mm > 0], minlength=len(sizes)) / np.maximum(sizes, 1)
    masses = sizes * voxel_ml(body.grid) > 0.2
    masses[0] = False
    lesions = (masses & (in_front > 0.4))[enhancing_parts] & (before_mm > -20)
    organs = (masses & (in_front < 0.15))[enhancing_parts] & (before_mm < 10)
    mask = (before_mm > 0) & ~dilated(organs, 2) | dilated(lesions, 2)

    thickness_mm = (np.minimum(wall, body.grid.shape[1]) - body.front) * spacing[1]
    thick = np.zeros(wall.shape, bool)
    thick[:, mound.columns] = (thickness_mm > min(18, 0.4 * thickness_mm[mound.apex[::2]]))[:, mound.columns]
    areas, _ = ndimage.label(thick)
    footprint = thick & (areas == areas[mound.apex[::2]])
    mask &= footprint[:, None] & (body.depth_mm > 0)
    mask &= np.abs(up - mound.apex[0]) * spacing[0] < _REACH_MM[0]
    mask &= (back - wall[mound.apex[::2]]) * spacing[1] < _REACH_MM[1]
    return mask & (np.abs(left - mound.apex[2]) * spacing[2] < _REACH_MM[2])
