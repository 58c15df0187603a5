"""Regions of concern from enhancement alone: thick parts that take up contrast early."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from engine.mri.anatomy import Anatomy
from engine.mri.filters import dilated, smoothed
from engine.mri.findings import Box, Breast, Curve, Grid, Region
from engine.mri.grids import (
    Upright,
    ball,
    box_around,
    cropped,
    joined,
    nested,
    resampled,
    to_indices,
    voxel_ml,
)
from engine.mri.regions import describe_region, principal_axes

METHOD = "enhancement kinetics"
MOST_REGIONS = 5

LEAST_UPTAKE = 0.5  # BI-RADS: less is "slow"
_LEAST_DIAMETER_MM = 5  # BI-RADS: less is a focus
_LEAST_KEPT = 0.15  # of the initial enhancement
_LEAST_VOXELS = 8
_VESSEL_RADIUS_MM = 2.1
_SKIN_MM = 3.5
_WALL_MM = 3
_NIPPLE_MM = 10
_MOST_PEAKS = 40
_CURVE_WEIGHTS = {Curve.WASHOUT: 1.0, Curve.PLATEAU: 0.85, None: 0.85, Curve.PERSISTENT: 0.6}


@dataclass(frozen=True, kw_only=True, eq=False)
class Uptake:
    """A breast's gain of signal in the first two minutes, on an upright grid of about 1.2 mm."""

    box: Box  # on the breast's grid
    view: Upright  # of that box
    apex_lps_mm: np.ndarray
    inside: np.ndarray  # the breast, clear of the chest wall
    gain: np.ndarray
    thick: np.ndarray  # the gain without whatever is thinner than a vessel
    least: np.ndarray  # the gain that counts as enhancing
    background: float  # the usual gain of what is not fat


def measure_uptake(breast: Breast, anatomy: Anatomy, apex_lps_mm: np.ndarray) -> Uptake:
    dynamic = breast.dynamic
    box = box_around(breast.mask, dynamic.grid, 6)
    view = Upright(cropped(dynamic.grid, box), 1.2)
    inside = view.reduce(breast.mask[box]) > 0.4
    pre, post = (smoothed(view.reduce(phase), view.grid, 0.7) for phase in dynamic.before_and_early(box))
    gain = post - pre
    least = least_gain(pre, gain, inside, dynamic.fat_saturated)
    level = pre[inside] if dynamic.fat_saturated else -pre[inside]
    background = max(0.0, float(np.median(gain[inside][level >= np.percentile(level, 80)])))
    gain *= resampled(anatomy.depth_mm, anatomy.grid, view.grid) > _SKIN_MM
    # The wall is known to a few millimetres, and its vessels and lymph nodes enhance.
    clear = int(np.ceil(_WALL_MM / view.grid.spacing_mm[1]))
    inside[:, :-clear] &= inside[:, clear:]
    return Uptake(
        box=box,
        view=view,
        apex_lps_mm=apex_lps_mm,
        inside=inside,
        gain=gain,
        thick=without_vessels(gain, view.grid),
        least=least,
        background=background,
    )


def without_vessels(gain: np.ndarray, grid: Grid) -> np.ndarray:
    return ndimage.grey_opening(gain, footprint=ball(grid, _VESSEL_RADIUS_MM))


def least_gain(pre: np.ndarray, gain: np.ndarray, inside: np.ndarray, fat_saturated: bool) -> np.ndarray:
    """The gain that counts as enhancing, for each voxel."""
    some = np.flatnonzero(inside)[::7]
    noise = 1.05 * np.median(np.abs(gain.flat[some] - gain.flat[some - 3]))  # σ, from voxels 3 apart
    # Suppressed fat has next to no signal, so there a percentage is taken of what gland would have.
    gland = np.percentile(pre.flat[some], 95) * (0.6 if fat_saturated else 0.25)
    return np.maximum(LEAST_UPTAKE * np.maximum(pre, np.float32(gland)), np.float32(3.5 * noise))


def find_regions(breast: Breast, uptake: Uptake, other: Uptake | None) -> tuple[Region, ...]:
    """Up to five, the most concerning first. `other` is the other breast's."""
    regions = []
    # What both breasts share is background; one breast alone may be mostly tumour.
    background = min(uptake.background, other.background) if other else 0.0
    for part_box, part in _masses(uptake, background):
        box, mask = _on_stored_voxels(breast, uptake, part_box, part, background)
        if mask.sum() < _LEAST_VOXELS:
            continue
        region = describe_region(breast, box, mask, score=0.0, method=METHOD)
        if _holds_contrast(region, breast) and not _is_nipple(region, uptake):
            strength = float(np.percentile(uptake.thick[part_box][part], 90))
            likeness = min(1.0, _opposite(region, uptake, other) / strength) if other else 0.0
            regions.append(replace(region, score=_score(region, likeness)))
    return tuple(sorted(regions, key=lambda region: -region.score)[:MOST_REGIONS])


def _masses(uptake: Uptake, background: float) -> Iterator[tuple[Box, np.ndarray]]:
    """From each peak, strongest first, all that joins it at half its height over the background."""
    grid = uptake.view.grid
    patches, _ = ndimage.label(uptake.thick > np.maximum(uptake.least, np.float32(1.4 * background)))
    boxes = ndimage.find_objects(patches)
    least_voxels = np.pi / 6 * _LEAST_DIAMETER_MM**3 / 1000 / voxel_ml(grid)
    large = np.bincount(patches.ravel()) >= 0.6 * least_voxels
    large[0] = False
    free = np.flatnonzero(large[patches] & uptake.inside)
    free = free[np.argsort(-uptake.thick.flat[free], kind="stable")]
    taken = np.zeros(grid.shape, bool)
    for _ in range(_MOST_PEAKS):
        if not (free := free[~taken.flat[free]]).size:
            return
        peak = np.unravel_index(free[0], grid.shape)
        box, height = boxes[patches[peak] - 1], uptake.thick[peak]
        patch, at = patches[box] == patches[peak], tuple(np.subtract(peak, [part.start for part in box]))
        part = joined(patch & (uptake.thick[box] >= (height + background) / 2), at)
        is_shoulder = (taken[box] & part).any()
        # Its slopes go with it, or each would be the next peak.
        taken[box] |= dilated(part)
        is_own = not is_shoulder and uptake.inside[box][part].mean() > 0.6  # not the edge of an organ
        if is_own and part.sum() >= 0.6 * least_voxels and not _is_vessel(uptake, box, part):
            yield box, part


def _is_vessel(uptake: Uptake, box: Box, part: np.ndarray) -> bool:
    """A vessel is narrow, and runs on at much the same brightness. A mass ends."""
    grid = uptake.view.grid
    indices = np.argwhere(part) + [side.start for side in box]
    points_mm = grid.to_lps_mm(indices)
    length_mm, _, width_mm = 4 * (points_mm @ principal_axes(points_mm).T).std(axis=0)
    girth_mm = np.sqrt(4000 / np.pi * len(indices) * voxel_ml(grid) / max(length_mm, 1))  # as a cylinder
    if girth_mm < 2 * _VESSEL_RADIUS_MM and length_mm > 3 * girth_mm:
        return True
    if width_mm > 5 + 0.5 * grid.spacing_mm.max():
        return False
    if ((indices == 0) | (indices == np.subtract(grid.shape, 1))).any():  # it runs out of the field of view
        return True
    gains = uptake.gain[tuple(indices.T)]
    peak, reach = indices[gains.argmax()], np.ceil(20 / grid.spacing_mm).astype(int)
    start = np.maximum(0, peak - reach)
    near = uptake.gain[tuple(map(slice, start, peak + reach + 1))]
    gland = ndimage.grey_opening(near, np.ceil(11 / grid.spacing_mm).astype(int) | 1)
    near = near - gland
    at = tuple(peak - start)
    course = np.argwhere(joined(near >= (0.25 if length_mm > 2 * width_mm else 0.4) * near[at], at))
    return bool(np.linalg.norm(np.ptp(course, axis=0) * grid.spacing_mm) > 24)


def _on_stored_voxels(
    breast: Breast, uptake: Uptake, box: Box, part: np.ndarray, background: float
) -> tuple[Box, np.ndarray]:
    """The part's edge, drawn again at the scanner's own resolution."""
    dynamic, grid = breast.dynamic, uptake.view.grid
    whole = np.zeros(grid.shape, bool)
    whole[box] = part
    core = uptake.view.expand(whole)
    around = box_around(core, uptake.view.source, 3)
    stored = nested(uptake.box, around, dynamic.grid)
    pre, post = dynamic.before_and_early(stored)
    gain = smoothed(post - pre, dynamic.grid, 0.6)
    reach = ndimage.binary_dilation(core[around], ball(dynamic.grid, _VESSEL_RADIUS_MM))
    edge = (np.percentile(gain[core[around]], 75) + background) / 2
    return stored, reach & (gain >= edge) & breast.mask[stored]


def _holds_contrast(region: Region, breast: Breast) -> bool:
    """Even washout leaves much of it behind. A ghost of the heart comes and goes."""
    left_pct = min(region.enhancement_pct[breast.dynamic.early :])
    return 100 * LEAST_UPTAKE <= region.initial_enhancement_pct <= left_pct / _LEAST_KEPT


def _is_nipple(region: Region, uptake: Uptake) -> bool:
    near = np.linalg.norm(region.centre_lps_mm - uptake.apex_lps_mm) < _NIPPLE_MM
    return bool(near and region.size_mm < 2 * _NIPPLE_MM)


def _opposite(region: Region, uptake: Uptake, other: Uptake) -> float:
    """The strongest gain within 15 mm of the same place in the other breast."""
    place = other.apex_lps_mm + (region.centre_lps_mm - uptake.apex_lps_mm) * (-1, 1, 1)
    centre, reach = to_indices(other.view.grid, place), 15 / other.view.grid.spacing_mm
    starts, stops = np.maximum(0, [centre - reach, centre + reach + 1]).astype(int)
    return float(other.thick[tuple(map(slice, starts, stops))].max(initial=0))


def _score(region: Region, likeness: float) -> float:
    """0 to 1, rising with uptake, washout, size and difference from the other breast. For ranking only."""
    uptake = min(1.0, region.initial_enhancement_pct / 150) ** 0.5
    diameter_mm = 10 * (6 * region.volume_ml / np.pi) ** (1 / 3)
    size = diameter_mm**2 / (diameter_mm**2 + 12**2)
    return float(uptake * _CURVE_WEIGHTS[region.curve] * size * (1 - 0.4 * likeness))
