"""Moving between a scanner's grid and the coarser, upright ones on which the anatomy is worked out."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from engine.mri.findings import Box, Grid


class Upright:
    """A grid's voxels averaged in blocks of about `spacing_mm`, with axes turned to run up, back and left.

    Nothing is interpolated, so an oblique stack stays oblique, and every storage order gives the same axes.
    """

    def __init__(self, source: Grid, spacing_mm: float) -> None:
        self.source = source
        directions = (source.affine[:3, :3] / source.spacing_mm)[::-1]
        back = int(np.abs(directions[1]).argmax())
        up = max({0, 1, 2} - {back}, key=lambda axis: abs(directions[0, axis]))
        self._axes = (up, back, 3 - up - back)
        self._steps = [1 if directions[new, old] > 0 else -1 for new, old in enumerate(self._axes)]
        counts = np.take(source.shape, self._axes)
        self._blocks = np.clip(np.rint(spacing_mm / source.spacing_mm[list(self._axes)]), 1, counts).astype(
            int
        )
        to_source = np.diag([0.0, 0, 0, 1])
        for new, (old, step, block) in enumerate(zip(self._axes, self._steps, self._blocks, strict=True)):
            to_source[old, new] = step * block
            to_source[old, 3] = (block - 1) / 2 if step > 0 else counts[new] - (block + 1) / 2
        self.grid = Grid(tuple((counts // self._blocks).tolist()), source.affine @ to_source)

    def reduce(self, volume: np.ndarray) -> np.ndarray:
        volume = volume.astype(np.float32, copy=False)
        for old in range(3):  # in storage order, which is the fastest
            new = self._axes.index(old)
            lines, block = np.moveaxis(volume, old, 0)[:: self._steps[new]], self._blocks[new]
            parts = [lines[offset : block * self.grid.shape[new] : block] for offset in range(block)]
            volume = np.moveaxis(sum(parts[1:], parts[0]), 0, old)
        return np.ascontiguousarray(volume.transpose(self._axes)) / np.float32(self._blocks.prod())

    def expand(self, volume: np.ndarray) -> np.ndarray:
        """Back on the source grid, each block filled with its value."""
        volume = np.ascontiguousarray(volume.transpose(np.argsort(self._axes).tolist()))
        for old in (2, 1, 0):
            new = self._axes.index(old)
            blocks = np.minimum(
                np.arange(self.source.shape[old]) // self._blocks[new], self.grid.shape[new] - 1
            )
            volume = volume.take(blocks[:: self._steps[new]], axis=old)
        return volume


def cropped(grid: Grid, box: Box) -> Grid:
    starts, stops, _ = np.transpose(
        [part.indices(count) for part, count in zip(box, grid.shape, strict=True)]
    )
    affine = grid.affine.copy()
    affine[:3, 3] = grid.to_lps_mm(starts)
    return Grid(tuple((stops - starts).tolist()), affine)


def box_around(mask: np.ndarray, grid: Grid, margin_mm: float = 0.0) -> Box:
    """The smallest box that holds a mask, which must not be empty, and a margin."""
    plane = mask.any(axis=0)
    spans = (np.flatnonzero(line) for line in (mask.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)))
    margins = np.ceil(margin_mm / grid.spacing_mm).astype(int).tolist()
    slices, rows, columns = (
        slice(max(0, int(span[0]) - margin), min(count, int(span[-1]) + 1 + margin))
        for span, margin, count in zip(spans, margins, mask.shape, strict=True)
    )
    return slices, rows, columns


def nested(outer: Box, inner: Box, grid: Grid) -> Box:
    """A box that is given within another, on the grid that the other is on."""
    starts = (part.indices(count)[0] for part, count in zip(outer, grid.shape, strict=True))
    slices, rows, columns = (
        slice(s + part.start, s + part.stop) for s, part in zip(starts, inner, strict=True)
    )
    return slices, rows, columns


def points_of(mask: np.ndarray, grid: Grid, box: Box) -> np.ndarray:
    """(n, 3) in LPS millimetres, for a mask that has the size of the box."""
    return cropped(grid, box).to_lps_mm(np.argwhere(mask))


def to_indices(grid: Grid, points_lps_mm: np.ndarray) -> np.ndarray:
    return (points_lps_mm - grid.affine[:3, 3]) @ np.linalg.inv(grid.affine[:3, :3]).T


def voxel_ml(grid: Grid) -> float:
    return float(grid.spacing_mm.prod()) / 1000


def ball(grid: Grid, radius_mm: float) -> np.ndarray:
    """A footprint: the voxels whose centres lie within the radius."""
    offsets = [np.arange(-(radius_mm // step), radius_mm // step + 1) * step for step in grid.spacing_mm]
    across, down, along = np.ix_(*offsets)
    return across**2 + down**2 + along**2 <= radius_mm**2


def joined(mask: np.ndarray, at: tuple[int, ...]) -> np.ndarray:
    """The part of a mask that is connected to one of its voxels."""
    labels, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    return mask & (labels == labels[at])


def main_parts(mask: np.ndarray) -> np.ndarray:
    """The connected parts that are at least a fifth of the largest."""
    labels, _ = ndimage.label(mask)
    sizes = np.bincount(labels.ravel())
    return mask & (sizes >= sizes[1:].max(initial=0) / 5)[labels]


def resampled(
    volume: np.ndarray,
    grid: Grid,
    onto: Grid,
    transform: sitk.Transform | None = None,
    outside: float | None = None,
) -> np.ndarray:
    """Linearly interpolated. Beyond its grid a volume has the value `outside`, or else its nearest one."""
    origin, spacing, direction = _placement(onto.affine)
    image = as_image(volume.astype(np.float32, copy=False), grid.affine)
    placed = (onto.shape[::-1], transform or sitk.Transform(), sitk.sitkLinear, origin, spacing, direction)
    return sitk.GetArrayFromImage(
        sitk.Resample(image, *placed, outside or 0.0, sitk.sitkFloat32, outside is None)
    )


def as_image(volume: np.ndarray, affine: np.ndarray) -> sitk.Image:
    image = sitk.GetImageFromArray(volume, isVector=volume.ndim == 4)
    origin, spacing, direction = _placement(affine)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(direction)
    return image


def _placement(affine: np.ndarray) -> tuple[list[float], list[float], list[float]]:
    """Origin, spacing and direction as SimpleITK takes them, with columns first."""
    steps = affine[:3, 2::-1]
    spacing = np.linalg.norm(steps, axis=0)
    return affine[:3, 3].tolist(), spacing.tolist(), (steps / spacing).ravel().tolist()
