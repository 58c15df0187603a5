"""The findings that have a shape, as masks and outlines on the stored pixels of their source images."""

import math
from dataclasses import dataclass

import numpy as np
from contourpy import contour_generator
from PIL import Image

from engine.mammography.findings import View
from engine.mri.findings import Breast, Dynamic, Frame, Region

_VIEW_STEP = 4  # working pixels between an outline's points: about a millimetre
_MOST_POINTS = 250  # ample to the eye; 8,192 would overflow the field that holds them


@dataclass(frozen=True, eq=False)
class Outline:
    frame: Frame
    points: np.ndarray  # (n, 2) column and row, closed; the first pixel's centre is at (0.5, 0.5)


def view_outlines(view: View, mask: np.ndarray) -> list[Outline]:
    """The edges of a mask on a view's working grid, the widest first."""
    coarse = np.asarray(Image.fromarray(mask).convert("L").reduce(_VIEW_STEP))
    edge = np.array(mask.shape) - 0.5
    working = (np.minimum((ring + 0.5) * _VIEW_STEP - 0.5, edge) for ring in _rings(coarse / 255))
    return [_outline(Frame(view.instance), view.placement.points_to_stored(ring)) for ring in working]


def region_outlines(dynamic: Dynamic, region: Region, index: int) -> list[Outline]:
    """The edges of a region on one slice of its box, the widest first."""
    first, top, left = (axis.start for axis in region.box)
    frame = dynamic.frames[first + index]
    return [_outline(frame, ring + np.array([top, left])) for ring in _rings(region.mask[index])]


def largest_slice(region: Region) -> int:
    """The index, in the region's box, of the slice that holds most of it."""
    return int(region.mask.sum(axis=(1, 2)).argmax())


def distance_from_nipple_mm(breast: Breast, region: Region) -> float | None:
    """To the region's centre."""
    return math.dist(breast.nipple_lps_mm, region.centre_lps_mm) if breast.nipple_lps_mm else None


def _rings(mask: np.ndarray) -> list[np.ndarray]:
    """The closed contours at one half, as (row, column) indices, by falling area."""
    lines = contour_generator(z=np.pad(mask, 1), line_type="Separate").lines(0.5)
    return sorted((np.asarray(line)[:, ::-1] - 1 for line in lines), key=_area, reverse=True)


def _area(ring: np.ndarray) -> float:
    return abs(ring[:-1, 0] @ ring[1:, 1] - ring[:-1, 1] @ ring[1:, 0]) / 2


def _outline(frame: Frame, ring: np.ndarray) -> Outline:
    kept = np.vstack([ring[: -1 : len(ring) // _MOST_POINTS + 1], ring[:1]])
    return Outline(frame, np.maximum(kept[:, ::-1] + 0.5, 0))
