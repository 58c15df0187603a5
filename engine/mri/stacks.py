"""Images gathered into stacks: one weighting, one matrix and one run of slice positions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low

import numpy as np

from engine.errors import Reason, Refusal
from engine.mri.findings import Grid, Plane
from engine.mri.images import Image

_SAME_PLACE_MM = 0.25  # some scanners round positions to 0.1 mm


@dataclass(frozen=True, eq=False)
class Stack:
    slices: tuple[tuple[Image, ...], ...]  # the images at each position, in order along the slices' normal

    @property
    def first(self) -> Image:
        return self.slices[0][0]

    @property
    def images(self) -> list[Image]:
        return [image for images in self.slices for image in images]

    @cached_property
    def repeats(self) -> int:
        return median_low(map(len, self.slices))

    @cached_property
    def positions_mm(self) -> np.ndarray:
        return np.array([images[0].position_mm for images in self.slices])

    @property
    def plane(self) -> Plane:
        across = np.abs(self.first.matrix.directions[0])
        return (Plane.SAGITTAL, Plane.CORONAL, Plane.AXIAL)[across.argmax()]

    @property
    def left_right_mm(self) -> tuple[float, float]:
        """The span that the middles of its rows or slices cover, from her right to her left."""
        matrix = self.first.matrix
        sides = np.multiply(matrix.shape, matrix.spacing_mm) * matrix.directions[1:, 0]
        middles = self.positions_mm[:, 0] + sides.sum() / 2
        reach = 0 if self.plane is Plane.SAGITTAL else np.abs(sides).max() / 2
        return middles.min() - reach, middles.max() + reach

    def grid(self) -> Grid:
        """Refuses a stack with a gap or with uneven steps."""
        positions, matrix = self.positions_mm, self.first.matrix
        steps = np.diff(positions @ matrix.directions[0])
        usual = np.median(steps)
        if (gaps := np.flatnonzero(steps > 1.5 * usual)).size:
            raise Refusal(
                Reason.MISSING_IMAGES,
                f"Slices are missing from every phase: there is a gap of {steps[gaps[0]]:.1f} mm after slice "
                f"{gaps[0] + 1}, where slices are {usual:.1f} mm apart. Send the whole study again.",
            )
        step = (positions[-1] - positions[0]) / len(steps)
        indices = np.repeat(range(len(positions)), [len(images) for images in self.slices])
        off_line = [image.position_mm for image in self.images] - positions[0] - np.outer(indices, step)
        if np.abs(off_line).max() > max(_SAME_PLACE_MM, 0.2 * usual) or usual < 0.99 * np.linalg.norm(step):
            raise Refusal(
                Reason.BAD_GEOMETRY, "The dynamic series' slices do not form an even, straight stack."
            )
        sizes_mm = np.array([usual, *matrix.spacing_mm])
        if sizes_mm.min() < 0.1 or sizes_mm.max() > 10 or (sizes_mm[1:] * matrix.shape).min() < 40:
            raise Refusal(Reason.BAD_GEOMETRY, "The dynamic series' voxel size is not that of a breast exam.")
        affine = np.eye(4)
        affine[:3] = np.column_stack([step, matrix.directions[1:].T * matrix.spacing_mm, positions[0]])
        return Grid((len(positions), *matrix.shape), affine)


def gather(images: Iterable[Image]) -> list[Stack]:
    series: dict[str, list[list[Image]]] = defaultdict(list)
    for image in images:
        runs = series[image.series_uid]
        if run := next((run for run in runs if _same_sequence(run[0], image)), None):
            run.append(image)
        else:
            runs.append([image])
    stacks: list[Stack] = []
    for run in sorted((run for runs in series.values() for run in runs), key=len, reverse=True):
        new = _stacked(run)
        for index, stack in enumerate(stacks):
            if _same_sequence(stack.first, new.first) and _same_places(stack, new):
                stacks[index] = _stacked(stack.images + run)
                break
        else:
            stacks.append(new)
    return [slab for stack in stacks for slab in _slabs(_originals(stack))]


def _stacked(images: list[Image]) -> Stack:
    heights = np.array([image.position_mm for image in images]) @ images[0].matrix.directions[0]
    order = np.argsort(heights, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE_MM) + 1)
    return Stack(tuple(tuple(images[index] for index in sorted(run)) for run in runs))


def _same_sequence(one: Image, other: Image) -> bool:
    return one.matrix.matches(other.matrix) and one.weighting.matches(other.weighting)


def _same_places(stack: Stack, new: Stack) -> bool:
    normal = stack.first.matrix.directions[0]
    nearest = np.searchsorted(stack.positions_mm @ normal, new.positions_mm @ normal - _SAME_PLACE_MM)
    apart = stack.positions_mm.take(nearest, axis=0, mode="clip") - new.positions_mm
    return bool(np.mean(np.linalg.norm(apart, axis=1) < _SAME_PLACE_MM) > 0.5)


def _originals(stack: Stack) -> Stack:
    """Derived images count only where there is no dynamic without them, as with Dixon water images."""
    originals = [image for image in stack.images if not image.derived]
    return found if originals and (found := _stacked(originals)).repeats > 1 else stack


def _slabs(stack: Stack) -> list[Stack]:
    """A sagittal series may hold one slab for each breast, with a wide gap at the breastbone."""
    if stack.plane is Plane.SAGITTAL and len(stack.slices) > 2:
        steps = np.abs(np.diff(stack.positions_mm[:, 0]))
        cut, widest = steps.argmax() + 1, steps.max() / np.median(steps)
        slabs = [Stack(stack.slices[:cut]), Stack(stack.slices[cut:])]
        right, left = sorted(slab.left_right_mm for slab in slabs)
        on_each_side = right[0] < -60 and right[1] < 20 and left[0] > -20 and left[1] > 60
        if on_each_side and (widest > 4.5 or abs(widest - round(widest)) > 0.2):
            return slabs
    return [stack]
