"""Smooth registration of two volumes: between phases, between breasts and between years.

The displacement at a point is the least-squares shift of a wide window around it (Lucas and Kanade), coarse
to fine. A window much wider than a lesion cannot shrink it, and matching local contrast, not signal, keeps
enhancement from passing for motion. SimpleITK holds the transform and does the resampling.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from scipy import fft, ndimage

from engine.mri.filters import smoothed
from engine.mri.findings import Grid
from engine.mri.grids import Upright, as_image, resampled, to_indices

Level = tuple[float, float, int]  # voxel size and window sigma in millimetres, and the number of steps

_BETWEEN_PHASES: tuple[Level, ...] = ((7, 25, 2), (4, 15, 2), (2, 13, 1))
_BETWEEN_EXAMS: tuple[Level, ...] = ((10, 40, 4), (7, 20, 4), (4, 12, 5), (2, 9, 3))
_NODE_SPACING_MM = 9


@dataclass(frozen=True, eq=False)
class Warp:
    """Where each point of the fixed volume lies in the moving one."""

    grid: Grid
    shifts_mm: np.ndarray  # (*grid.shape, 3), in LPS

    def to_moving(self, points_lps_mm: np.ndarray) -> np.ndarray:
        """Points are (..., 3). Beyond the grid the nearest shift holds."""
        indices = to_indices(self.grid, points_lps_mm)
        at = indices.reshape(-1, 3).T
        shifts = [
            ndimage.map_coordinates(self.shifts_mm[..., i], at, order=1, mode="nearest") for i in range(3)
        ]
        return points_lps_mm + np.stack(shifts, axis=-1).reshape(indices.shape)

    def resample(self, volume: np.ndarray, grid: Grid, onto: Grid, outside: float = 0.0) -> np.ndarray:
        """The moving volume as seen from the fixed one."""
        return resampled(volume, grid, onto, self._transform, outside)

    def undo(self, volume: np.ndarray, grid: Grid, where: np.ndarray) -> None:
        """Resample a volume in place, inside a mask only. `grid` runs along the warp's axes, in any order.

        The shifts are then spread one axis at a time, which is several times faster than `resample`.
        """
        to_nodes = np.linalg.inv(self.grid.affine) @ grid.affine
        axes = np.abs(to_nodes[:3, :3]).argmax(axis=0)
        shifts = (self.shifts_mm @ np.linalg.inv(grid.affine[:3, :3]).T).transpose(*axes, 3)
        shifts = shifts.clip(np.negative(grid.shape), grid.shape).astype(np.float32)
        margins = [(margin, margin) for margin in np.abs(shifts).max(axis=(0, 1, 2)).astype(int) + 2]
        across, down, along = (
            _interpolation(to_nodes[axis, own] * np.arange(count) + to_nodes[axis, 3], self.grid.shape[axis])
            for own, (axis, count) in enumerate(zip(axes, grid.shape, strict=True))
        )
        padded = np.pad(volume, margins, mode="edge")
        in_slice = np.arange(padded[0].size).reshape(padded.shape[1:])
        places = in_slice[tuple(slice(margin, -margin) for margin, _ in margins[1:])].ravel()
        for index, nodes in enumerate(np.einsum("sa,abci->sibc", across, shifts)):
            chosen = np.flatnonzero(where[index])
            offsets = (down @ nodes @ along.T).reshape(3, -1).take(chosen, axis=1)
            starts = places.take(chosen) + (index + margins[0][0]) * padded[0].size
            volume[index][where[index]] = _sharp_samples(padded, starts, offsets)

    @cached_property
    def _transform(self) -> sitk.Transform:
        affine = self.grid.affine.copy()
        affine[:3, 3] = self.grid.to_lps_mm(np.full(3, -2))  # SimpleITK shifts nothing beyond the grid
        padded = np.pad(self.shifts_mm.astype(float), [(2, 2)] * 3 + [(0, 0)], mode="edge")
        return sitk.DisplacementFieldTransform(as_image(padded, affine))


def find_motion(fixed: np.ndarray, moving: np.ndarray, grid: Grid, where: np.ndarray) -> Warp:
    """The small motion between two phases, judged inside the mask `where`."""
    return _refined(fixed, grid, moving, grid, where, np.zeros(3), _BETWEEN_PHASES)


def register(fixed: np.ndarray, fixed_grid: Grid, moving: np.ndarray, moving_grid: Grid) -> Warp:
    """Two breasts, on any grids and however far apart. Each volume should be 0 outside its breast."""
    shift_mm = _best_shift_mm(fixed, fixed_grid, moving, moving_grid)
    return _refined(fixed, fixed_grid, moving, moving_grid, np.ones_like(fixed), shift_mm, _BETWEEN_EXAMS)


def local_contrast(volume: np.ndarray, grid: Grid) -> np.ndarray:
    """Each voxel against its neighbours, in units of their spread. Faint noise stays faint."""
    volume = smoothed(volume, grid, 0.6 * grid.spacing_mm.min())
    detail = volume - ndimage.uniform_filter(volume, 5, mode="nearest")
    power = ndimage.uniform_filter(detail * detail, 5, mode="nearest")
    return detail / np.sqrt(np.abs(power) + 0.3 * power.mean() + 1e-12)


def _refined(
    fixed: np.ndarray,
    fixed_grid: Grid,
    moving: np.ndarray,
    moving_grid: Grid,
    where: np.ndarray,
    shift_mm: np.ndarray,
    levels: Sequence[Level],
) -> Warp:
    nodes = Upright(fixed_grid, _NODE_SPACING_MM).grid
    warp = Warp(nodes, np.broadcast_to(shift_mm, (*nodes.shape, 3)))
    for spacing_mm, window_mm, steps in levels:
        ours, theirs = Upright(fixed_grid, spacing_mm), Upright(moving_grid, spacing_mm)
        if min(ours.grid.shape + theirs.grid.shape) < 3:
            continue
        target, weight = local_contrast(ours.reduce(fixed), ours.grid), ours.reduce(where)
        source = local_contrast(theirs.reduce(moving), theirs.grid)
        for _ in range(steps):
            seen = warp.resample(source, theirs.grid, ours.grid, np.nan)
            warp = _step(warp, target, seen, weight, ours.grid, window_mm)
    return warp


def _step(
    warp: Warp, target: np.ndarray, seen: np.ndarray, weight: np.ndarray, grid: Grid, window_mm: float
) -> Warp:
    """One Gauss-Newton step. It solves for the whole shift, not an increment, so steps add no detail."""
    covered = ~np.isnan(seen)
    seen = np.where(covered, seen, target)
    residual = target - seen
    weight = weight * covered / (1 + 4 * residual * residual)  # what has no match is enhancement
    slopes = np.gradient((target + seen) / 2)
    blocks = Upright(grid, _NODE_SPACING_MM)
    sums = np.empty((*blocks.grid.shape, 3, 4))
    for row, slope in enumerate(slopes):
        weighted = weight * slope
        sums[..., row, 3] = blocks.reduce(weighted * residual)
        for column in range(row + 1):
            sums[..., row, column] = sums[..., column, row] = blocks.reduce(weighted * slopes[column])
    to_lps = np.linalg.inv(grid.affine[:3, :3]).T
    normal = to_lps @ sums[..., :3] @ to_lps.T
    points = blocks.grid.to_lps_mm(np.moveaxis(np.indices(blocks.grid.shape), 0, -1))
    shifts = (warp.to_moving(points) - points)[..., None]
    right = to_lps @ sums[..., 3:] + normal @ shifts
    # Where a window holds few edges, it leans on a wider one, and that one on the shift so far.
    lean = np.trace(normal.mean(axis=(0, 1, 2))) / 30 + 1e-12
    for width_mm, prior in ((3 * window_mm, lean / 10), (window_mm, lean)):
        sigmas = width_mm / blocks.grid.spacing_mm
        left = _window_sums(normal, sigmas) + prior * np.eye(3)
        shifts = np.linalg.solve(left, _window_sums(right, sigmas) + prior * shifts)
    return Warp(blocks.grid, shifts[..., 0])


def _window_sums(values: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """A Gaussian filter along the first three axes. At this width, matrices are quicker."""
    for axis, sigma in enumerate(sigmas):
        weights = ndimage.gaussian_filter1d(np.eye(values.shape[axis]), sigma, axis=0, truncate=3)
        values = np.moveaxis(np.tensordot(weights, values, (1, axis)), 0, axis)
    return values


def _best_shift_mm(fixed: np.ndarray, fixed_grid: Grid, moving: np.ndarray, moving_grid: Grid) -> np.ndarray:
    """The translation, of all, at which the two correlate best."""
    step_mm, patterns, origins = 5.0, [], []
    for volume, grid in ((fixed, fixed_grid), (moving, moving_grid)):
        corners = grid.to_lps_mm(np.argwhere(np.ones((2, 2, 2))) * (np.array(grid.shape) - 1))
        affine = np.diag([step_mm, step_mm, step_mm, 1])
        affine[:3, 3] = corners.min(axis=0)
        cube = Grid(tuple((np.ptp(corners, axis=0) // step_mm + 1).astype(int).tolist()), affine)
        coarse = Upright(grid, step_mm)
        pattern = local_contrast(coarse.reduce(volume), coarse.grid)
        patterns.append(resampled(pattern, coarse.grid, cube, outside=0))
        origins.append(affine[:3, 3])
    shape = [fft.next_fast_len(a + b) for a, b in zip(patterns[0].shape, patterns[1].shape, strict=True)]
    match = fft.irfftn(fft.rfftn(patterns[1], shape) * fft.rfftn(patterns[0], shape).conj(), shape)
    best = np.array(np.unravel_index(match.argmax(), shape))
    return origins[1] - origins[0] + step_mm * np.where(best < patterns[1].shape, best, best - shape)


def _sharp_samples(volume: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Values at (3, n) offsets from n flat indices, from a parabola along each axis.

    Linear interpolation would blur only the late phases, which in a small lesion reads as washout.
    """
    values, strides = volume.ravel(), (volume[0].size, volume.shape[2], 1)
    nearest, slack = np.rint(offsets), strides[0]
    at = starts - slack + (np.array(strides, float) @ nearest).astype(np.intp)
    centre = values[slack:].take(at)
    change = np.zeros_like(centre)
    for offset, stride in zip(offsets - nearest, strides, strict=True):
        after, before = values[slack + stride :].take(at), values[slack - stride :].take(at)
        change += offset * (after - before + offset * (after + before - 2 * centre))
    return np.maximum(centre + change / 2, 0)


def _interpolation(at: np.ndarray, count: int) -> np.ndarray:
    """(len(at), count): linear weights of the nodes at each place."""
    return np.maximum(0, 1 - np.abs(at.clip(0, count - 1)[:, None] - np.arange(count))).astype(np.float32)
