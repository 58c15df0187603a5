"""One breast in two exams: what became of each region, and whether a region foretold next year's tumour."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.mri.filters import distance_mm, smoothed
from engine.mri.findings import Box, Breast, Change, Grid, Mri, Region
from engine.mri.grids import Upright, box_around, cropped, joined, points_of, to_indices
from engine.mri.kinetics import METHOD, least_gain, without_vessels
from engine.mri.regions import describe_region
from engine.mri.registration import Warp, local_contrast, register
from engine.study import day

_WORKING_MM = 2.5
_LEAST_LIKENESS = 0.4  # the correlation of the breasts' inner patterns, once registered
_TOLERANCE_MM = 4
_LEAST_COVERED = 0.9
_SURROUNDINGS_MM = 12
_AS_STRONG = 0.75  # of the enhancement now, over the whole of the place


@dataclass(frozen=True, eq=False)
class _Coarse:
    grid: Grid
    signal: np.ndarray  # first post-contrast phase; 0 away from the breast
    inner: np.ndarray  # clear of skin and chest wall, which look alike in any two women


def compare_with_prior(mri: Mri, prior: Mri) -> Mri:
    """Give each region its `change`. A region that cannot be compared keeps None, and a note says why."""
    breasts, notes = dict(mri.breasts), []
    for side, breast in mri.breasts.items():
        if not breast.regions:
            continue
        if side not in prior.breasts:
            notes.append(f"The prior exam does not show the {side} breast, so its regions were not compared.")
        elif (warp := _aligned(breast, prior.breasts[side])) is None:
            notes.append(f"The {side} breast could not be aligned with the prior exam, and was not compared.")
        else:
            changes = [_change(region, breast, warp, prior.breasts[side]) for region in breast.regions]
            regions = (replace(r, change=change) for r, change in zip(breast.regions, changes, strict=True))
            breasts[side] = replace(breast, regions=tuple(regions))
            notes += [
                f"Region {number} of the {side} breast was not compared: the prior exam does not show that "
                "place, or shows enhancement there that cannot be measured."
                for number, change in enumerate(changes, 1)
                if change is None
            ]
    prior_date = day(prior.used[0].header, "StudyDate")
    return replace(mri, breasts=breasts, notes=(*mri.notes, *notes), prior_date=prior_date)


def overlaps_later_tumour(
    earlier: Breast, regions: Sequence[Region], later: Breast, tumour: np.ndarray
) -> bool | None:
    """The localisation measure of Hirsch et al. None if the exams do not align or the place was not imaged.

    `regions` are on the earlier grid. `tumour` is a mask on the whole later grid.
    """
    if not tumour.any() or (warp := _aligned(later, earlier)) is None:
        return None
    grid = earlier.dynamic.grid
    voxels = _voxels(warp.to_moving(later.dynamic.grid.to_lps_mm(np.argwhere(tumour))), grid)
    flagged = np.zeros(grid.shape, bool)
    for region in regions:
        flagged[region.box] |= region.mask
    if flagged[tuple(voxels.T)].any():
        return True
    return False if len(voxels) >= _LEAST_COVERED * tumour.sum() else None


def _aligned(fixed: Breast, moving: Breast) -> Warp | None:
    ours, theirs = _coarse(fixed), _coarse(moving)
    warp = register(ours.signal, ours.grid, theirs.signal, theirs.grid)
    shared = ours.inner & (warp.resample(theirs.inner, theirs.grid, ours.grid) > 0.5)
    if shared.sum() < 0.2 * min(ours.inner.sum(), theirs.inner.sum()) + 10:
        return None
    seen = warp.resample(local_contrast(theirs.signal, theirs.grid), theirs.grid, ours.grid)
    likeness = np.corrcoef(local_contrast(ours.signal, ours.grid)[shared], seen[shared])[0, 1]
    return warp if likeness >= _LEAST_LIKENESS else None


def _coarse(breast: Breast) -> _Coarse:
    box = box_around(breast.mask, breast.dynamic.grid, 10)
    view = Upright(cropped(breast.dynamic.grid, box), _WORKING_MM)
    share = smoothed(view.reduce(breast.mask[box]), view.grid, 5)
    signal = view.reduce(breast.dynamic.phases[1][box]) * np.minimum(1, share / 0.3)
    return _Coarse(view.grid, signal, share > 0.97)


def _voxels(points_lps_mm: np.ndarray, grid: Grid) -> np.ndarray:
    """The indices of those points that lie on the grid."""
    indices = np.rint(to_indices(grid, points_lps_mm)).astype(int)
    return indices[((indices >= 0) & (indices < grid.shape)).all(axis=1)]


def _change(region: Region, breast: Breast, warp: Warp, prior: Breast) -> Change | None:
    grid = prior.dynamic.grid
    points_mm = warp.to_moving(points_of(region.mask, breast.dynamic.grid, region.box))
    voxels = _voxels(points_mm, grid)
    if len(voxels) < _LEAST_COVERED * len(points_mm) or prior.mask[tuple(voxels.T)].mean() < 0.5:
        return None
    place = np.zeros(grid.shape, bool)
    place[tuple(voxels.T)] = True
    box = box_around(place, grid, _SURROUNDINGS_MM)
    nearness = np.zeros(grid.shape, np.float32)
    apart_mm = distance_mm(place[box], grid)
    nearness[box] = 1 - apart_mm / _TOLERANCE_MM
    overlaps = [(nearness[old.box][old.mask].clip(0) ** 4).sum() for old in prior.regions]
    # A large neighbour that merely touches the place is no counterpart.
    shares = [n / min(old.mask.sum(), place.sum()) for n, old in zip(overlaps, prior.regions, strict=True)]
    matches = [index for index, share in enumerate(shares) if share > 0.15]
    # Sizes by two methods are never set side by side.
    if alike := [index for index in matches if prior.regions[index].method == region.method]:
        return _became(prior.regions[max(alike, key=overlaps.__getitem__)])
    change = _from_pixels(region, prior, box, apart_mm)
    if change and change.prior_size_mm is not None:
        return change if region.method == METHOD else None
    return None if matches else change


def _from_pixels(region: Region, prior: Breast, box: Box, apart_mm: np.ndarray) -> Change | None:
    """The prior may show what was too small, faint or low in rank to be reported. `apart_mm` fills `box`."""
    place, near = apart_mm == 0, apart_mm < _TOLERANCE_MM / 2
    dynamic = prior.dynamic
    pre, post = (smoothed(phase, dynamic.grid, 0.8) for phase in dynamic.before_and_early(box))
    gain = post - pre
    least = least_gain(pre, gain, prior.mask[box], dynamic.fat_saturated)

    def described(mask: np.ndarray) -> Region:
        return describe_region(prior, box, mask, score=0.0, method=METHOD)

    as_strong = described(place).initial_enhancement_pct >= _AS_STRONG * region.initial_enhancement_pct
    if as_strong and gain[place].mean() > 2 * max(0, np.median(gain[~near])):
        return _became(described((apart_mm < 1) & (gain >= np.percentile(gain[place], 75) / 2)))
    if (enhancing := near & (gain > least)).any():
        peak = np.unravel_index(np.where(enhancing, gain, 0).argmax(), gain.shape)
        focus = joined(gain >= gain[peak] / 2, tuple(map(int, peak)))
        if near[focus].mean() > 0.6 and focus.sum() == focus[1:-1, 1:-1, 1:-1].sum():
            return _became(described(focus))
        # It runs on. A vessel is no counterpart, but enhancing gland could hide one.
        if (near & (without_vessels(gain, dynamic.grid) > least)).any():
            return None
    return Change(prior_size_mm=None, prior_centre_lps_mm=None)


def _became(old: Region) -> Change:
    return Change(prior_size_mm=old.size_mm, prior_centre_lps_mm=old.centre_lps_mm)
