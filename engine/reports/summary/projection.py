"""Pictures of an MRI's subtraction, turned as radiologists view them, however the scanner stored it."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from PIL import Image, ImageOps

from engine.mri.findings import Box, Breast, Dynamic, Grid, Plane, Region
from engine.reports import shapes
from engine.reports.summary import anatomy
from engine.reports.wording import named_regions

# For each plane, the LPS axes that run into the page, down it and across it. The head is up.
_AXES = {Plane.AXIAL: (2, 1, 0), Plane.SAGITTAL: (0, 2, 1), Plane.CORONAL: (1, 2, 0)}
_EDGES = {Plane.AXIAL: "ARL", Plane.SAGITTAL: "HAP"}  # at the top, the left and the right
_SKIN_LINE = 0.08  # of white: enough to show the breast's shape where nothing enhances
_CLOSE_UP_MM = 30
BORDER = 18  # pixels around a projection, for its letters


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """The turn of a grid's axes that comes nearest to looking at a plane."""

    grid: Grid
    order: tuple[int, ...]
    steps: tuple[int, ...]

    @classmethod
    def of(cls, grid: Grid, plane: Plane) -> "Viewpoint":
        directions = grid.affine[:3, :3] / grid.spacing_mm
        directions[2] *= -1
        nearest = max(permutations(range(3)), key=lambda axes: np.abs(directions[range(3), axes]).sum())
        order = tuple(nearest[axis] for axis in _AXES[plane])
        return cls(grid, order, tuple(int(np.sign(directions[axis, nearest[axis]])) for axis in _AXES[plane]))

    def project(self, volume: np.ndarray) -> np.ndarray:
        """The maximum along each line of sight."""
        flat = volume.max(axis=self.order[0], keepdims=True).transpose(self.order)[0]
        return flat[:: self.steps[1], :: self.steps[2]]

    def size_mm(self, box: Box) -> np.ndarray:
        """Width and height."""
        lengths_mm = np.array([axis.stop - axis.start for axis in box]) * self.grid.spacing_mm
        return lengths_mm[list(self.order[:0:-1])]

    def place(self, inner: Box, box: Box) -> np.ndarray:
        """Left, top, right and bottom of a box within another, as shares of the other's width and height."""
        shares = []
        for axis, step in zip(self.order[:0:-1], self.steps[:0:-1], strict=True):
            first, last = box[axis].start, box[axis].stop
            ends = (np.array([inner[axis].start, inner[axis].stop]) - first) / (last - first)
            shares.append(ends if step > 0 else 1 - ends[::-1])
        return np.array(shares).T.ravel()


@dataclass(frozen=True, eq=False)
class Mip:
    """One breast's subtraction, projected onto one plane."""

    breast: Breast
    plane: Plane
    viewpoint: Viewpoint
    box: Box
    values: np.ndarray
    silhouette: np.ndarray

    @property
    def size_mm(self) -> np.ndarray:
        return self.viewpoint.size_mm(self.box)

    def draw(self, white: float, pixels_per_mm: float) -> Image.Image:
        size = np.maximum(self.size_mm * pixels_per_mm, 1).astype(int)
        lifted = (_SKIN_LINE * white + (1 - _SKIN_LINE) * np.maximum(self.values, 0)) * self.silhouette
        image = ImageOps.expand(anatomy.grey(lifted, white, (size[0], size[1])).convert("RGB"), BORDER)
        boxes = {
            name: self.viewpoint.place(region.box, self.box) * np.tile(size, 2) + BORDER
            for name, region in named_regions(self.breast).items()
        }
        anatomy.annotate(image, _EDGES[self.plane], boxes)
        return image


def mips(breast: Breast) -> list[Mip]:
    """Axial, then sagittal. Heart and chest wall are left out."""
    box = _extent(breast)
    mask = breast.mask[box].copy()
    for region in breast.regions:
        mask[_within(region.box, box)] |= region.mask
    subtraction = _subtraction(breast.dynamic, box)
    subtraction *= mask
    viewpoints = {plane: Viewpoint.of(breast.dynamic.grid, plane) for plane in _EDGES}
    return [
        Mip(breast, plane, at, box, at.project(subtraction), at.project(mask))
        for plane, at in viewpoints.items()
    ]


def close_up(dynamic: Dynamic, region: Region, size: int) -> Image.Image:
    """The subtraction around a region, on the acquired slice that holds most of it."""
    grid, index = dynamic.grid, shapes.largest_slice(region)
    lengths_mm = np.array(region.mask.shape) * grid.spacing_mm
    reach = np.ceil(max(_CLOSE_UP_MM, 1.4 * lengths_mm[1:].max()) / 2 / grid.spacing_mm).astype(int)
    rows, columns = (
        slice(
            max(0, (axis.start + axis.stop) // 2 - half), min(limit, (axis.start + axis.stop + 1) // 2 + half)
        )
        for axis, half, limit in zip(region.box[1:], reach[1:], grid.shape[1:], strict=True)
    )
    box = (slice(region.box[0].start + index, region.box[0].start + index + 1), rows, columns)
    subtraction = _subtraction(dynamic, box)
    mask = np.zeros_like(subtraction, bool)
    mask[0][_within(region.box, box)[1:]] = region.mask[index]
    viewpoint = Viewpoint.of(grid, dynamic.plane)
    size_mm = viewpoint.size_mm(box)
    width, height = (max(1, round(size * mm / size_mm.max())) for mm in size_mm)
    white = float(np.percentile(subtraction[mask], 95))
    image = anatomy.grey(viewpoint.project(subtraction), white, (width, height))
    anatomy.outline(image, viewpoint.project(mask))
    return image


def _subtraction(dynamic: Dynamic, box: Box) -> np.ndarray:
    before, early = dynamic.before_and_early(box)
    return early - before


def _extent(breast: Breast) -> Box:
    """The box around a breast and its regions."""
    ends = []
    for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
        held = np.flatnonzero(breast.mask.any(axis=others)).tolist()
        for region in breast.regions:
            held += [region.box[axis].start, region.box[axis].stop - 1]
        ends.append(slice(min(held), max(held) + 1))
    return ends[0], ends[1], ends[2]


def _within(inner: Box, box: Box) -> tuple[slice, ...]:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, box, strict=True))
