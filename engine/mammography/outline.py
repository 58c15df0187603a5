"""The skin line: which pixels are tissue, and which are air, labels or the paddle's edge.

Images are brighter where there is more tissue. Every size is relative to the breast, so none needs a spacing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from engine.mammography.findings import Projection

MIN_AREA_PIXELS = 150
MIN_SHARE_OF_FRAME = 0.01
NECK = 0.035  # of the breast's size; labels and paddle edges hang on by less
SCATTER = 0.08  # of the step from air to tissue: the glow that surrounds a breast on film
FULL_FRAME = 0.95  # a region that fills its box like this is the exposed field, not a breast


@dataclass(frozen=True, eq=False)
class Outline:
    breast: np.ndarray  # bool
    air_level: float  # tissue is brighter than this


def find_outline(image: np.ndarray) -> Outline | None:
    """The breast in an image of a few hundred pixels a side, facing either way. None if there is none."""
    field = (slice(None), slice(None))
    breast = np.zeros(image.shape, bool)
    for _ in range(2):  # the field may lie within a darker border
        part = image[field]
        if part.min() == part.max():
            return None
        level = _air_level(part)
        tissue = largest_part(_by_majority(part > level))
        if tissue.sum() < max(MIN_AREA_PIXELS, MIN_SHARE_OF_FRAME * part.size):
            return None
        solid = fill_holes(tissue)
        # A bright frame, of a paddle or a film, encloses the air; then that is no hole.
        body = fill_holes(_without_appendages(tissue)) if _is_box(solid) else _without_appendages(solid)
        if not body.any():
            return None
        if not _is_box(body):
            breast[field] = body
            return Outline(breast, level) if _is_breast(part, body) else None
        field = bounding_box(body)
    return None


def largest_part(mask: np.ndarray) -> np.ndarray:
    labels, count = ndimage.label(mask)
    return mask if count < 2 else labels == 1 + np.bincount(labels.ravel())[1:].argmax()


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Fat that the window shows black is still breast, also where it lies against the chest wall."""
    if not mask.any():
        return mask
    box = bounding_box(mask)
    wall = -1 if faces_left(mask) else 0
    closed = np.pad(mask[box], 1)
    closed[:, wall] = True
    filled = np.zeros_like(mask)
    filled[box] = ~largest_part(np.pad(~closed, 1, constant_values=True))[2:-2, 2:-2]
    return filled


def bounding_box(mask: np.ndarray) -> tuple[slice, slice]:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def faces_left(breast: np.ndarray) -> bool:
    """Whether the breast is taller at its right end, which is then the chest wall."""
    heights = np.trim_zeros(breast.sum(axis=0))
    end = max(1, len(heights) // 5)
    return bool(heights[-end:].sum() > heights[:end].sum())


def is_cut_off(breast: np.ndarray, projection: Projection) -> bool:
    """Whether a good part of a breast that faces right lies outside the image, as in a tile."""
    tight = breast[bounding_box(breast)]
    height, depth = tight.shape
    if tight[:, -1].mean() > 0.35:
        return True
    # The armpit always runs off the top of an oblique view, and can be as deep as a flat breast.
    deep_top = 0.85 if projection is Projection.CC else 0.95 if depth > 0.6 * height else np.inf
    return bool(tight[0].mean() > deep_top or tight[-1].mean() > 0.85)


def _by_majority(mask: np.ndarray) -> np.ndarray:
    """A median over three by three pixels."""
    padded = np.pad(mask, 1, mode="edge").view(np.uint8)
    down = padded[:-2] + padded[1:-1] + padded[2:]
    return down[:, :-2] + down[:, 1:-1] + down[:, 2:] > 4


def _without_appendages(mask: np.ndarray) -> np.ndarray:
    """The largest solid part, without what is joined to it by a thin neck."""
    box, radius = bounding_box(mask), NECK * np.sqrt(mask.sum())
    core = largest_part(ndimage.distance_transform_edt(np.pad(mask[box], 1)) > radius)
    body = np.zeros_like(mask)
    if core.any():
        body[box] = mask[box] & (ndimage.distance_transform_edt(~core) <= 1.5 * radius)[1:-1, 1:-1]
    return body


def _is_box(mask: np.ndarray) -> bool:
    return bool(mask[bounding_box(mask)].mean() > FULL_FRAME)


def _air_level(image: np.ndarray) -> float:
    """The foot of the air's peak in the histogram; higher, above the scatter, unless the air was blanked."""
    split = threshold_otsu(image)
    tissue = np.median(image[image > split])
    counts, edges = np.histogram(image, 128, (image.min(), tissue))
    peak = counts[edges[:-1] <= split].argmax()
    drop = np.linspace(counts[peak], 0, len(counts) - peak) - counts[peak:]
    foot = edges[peak + max(1, drop.argmax())]
    air = image[image <= foot]
    is_blanked = np.mean(air == np.median(air)) > 0.97
    return float(foot if is_blanked else foot + SCATTER * (tissue - foot))


def _is_breast(image: np.ndarray, body: np.ndarray) -> bool:
    """One smooth mound that rises from a wall, with something to see inside and even air around it."""
    tight = body[bounding_box(body)]
    tight = tight[:, ::-1] if faces_left(tight) else tight
    under_skin = np.maximum.accumulate(tight[:, ::-1], axis=1)
    inside, air = image[body], image[~body]
    low, middle, high = np.percentile(air, (25, 50, 75))
    return bool(
        tight.sum() > 0.85 * under_skin.sum()
        and np.median(inside) - middle > 2 * (high - low)
        and np.ptp(np.percentile(inside, (2, 98))) > 0
    )
