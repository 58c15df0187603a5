"""The way from a breast's stored grid to the sagittal one that the networks see, and back.

Slices run from the midline outward, rows from head to foot and columns from front to back, so each breast
arrives as the mirror image of the other. The stored axes are reordered and never rotated.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from engine.mri.findings import Box, Grid
from engine.mri.grids import box_around
from engine.terms import Side

CONTEXT_MM = 8.0  # kept around the breast
OWN_SLICES_WITHIN = 1.51  # a sagittal exam keeps its slices when they are within this factor of the card's


@dataclass(frozen=True, eq=False)
class SagittalView:
    box: Box  # the part of the stored grid that is seen
    axes: tuple[int, ...]  # the stored axis behind slices, rows and columns
    weights: tuple[np.ndarray, ...]  # for each of those, (sagittal, stored) tents, wide enough not to alias
    spacing_mm: np.ndarray

    @classmethod
    def of(cls, grid: Grid, mask: np.ndarray, side: Side, slice_mm: float, pixel_mm: float) -> "SagittalView":
        wanted = np.array([(1 if side is Side.LEFT else -1, 0, 0), (0, 0, -1), (0, 1, 0)])
        cosines = wanted @ (grid.affine[:3, :3] / grid.spacing_mm)
        axes = max(permutations(range(3)), key=lambda order: np.abs(cosines[range(3), order]).sum())
        stored_mm = grid.spacing_mm[list(axes)]
        spacing_mm = np.array([slice_mm, pixel_mm, pixel_mm])
        if axes[0] == 0:  # sagittal already: as in the paper, pixels are only halved or doubled
            spacing_mm[1:] = stored_mm[1:] * 2 ** np.round(np.log2(pixel_mm / stored_mm[1:]))
            if 1 / OWN_SLICES_WITHIN < stored_mm[0] / slice_mm < OWN_SLICES_WITHIN:
                spacing_mm[0] = stored_mm[0]
        box = box_around(mask, grid, CONTEXT_MM)
        steps = spacing_mm / stored_mm * np.sign(cosines[range(3), axes])
        weights = (
            _tents(box[axis].stop - box[axis].start, step) for axis, step in zip(axes, steps, strict=True)
        )
        return cls(box, axes, tuple(weights), spacing_mm)

    def forward(self, stored: np.ndarray) -> np.ndarray:
        """From the voxels of the box to float32 on the sagittal grid."""
        return _resampled(stored.transpose(self.axes), self.weights)

    def backward(self, sagittal: np.ndarray) -> np.ndarray:
        """From the sagittal grid to float32 on the voxels of the box."""
        return _resampled(sagittal, tuple(each.T for each in self.weights)).transpose(*np.argsort(self.axes))

    def stored_box(self, part: Box) -> Box:
        """The box of the stored grid that a box of the sagittal one covers."""
        spans = {}
        for axis, weights, span in zip(self.axes, self.weights, part, strict=True):
            shares = weights[span].sum(axis=0) / weights.sum(axis=0)
            inside = np.flatnonzero(shares >= shares.max() / 2) + self.box[axis].start
            spans[axis] = slice(int(inside[0]), int(inside[-1]) + 1)
        return spans[0], spans[1], spans[2]


def _tents(length: int, step: float) -> np.ndarray:
    count = max(round(length / abs(step)), 1)
    centres = (length - 1) / 2 + (np.arange(count) - (count - 1) / 2) * step
    distances = np.abs(centres[:, None] - np.arange(length)) / max(abs(step), 1)
    return np.maximum(1 - distances, 0).astype(np.float32)


def _resampled(volume: np.ndarray, weights: tuple[np.ndarray, ...]) -> np.ndarray:
    # The axes that shrink go first, which keeps the arrays in between small.
    for axis in np.argsort([len(each) / each.shape[1] for each in weights]):
        means = weights[axis] / weights[axis].sum(axis=1, keepdims=True)
        volume = np.moveaxis(np.tensordot(means, volume, (1, axis)), 0, axis)
    return np.ascontiguousarray(volume, np.float32)
