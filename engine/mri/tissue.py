"""Fibroglandular tissue and its background enhancement. Volumes are upright, at about 2 mm."""

from dataclasses import dataclass

import numpy as np

from engine.mri.filters import dilated, eroded, smoothed
from engine.mri.findings import Grid
from engine.mri.grids import Upright, voxel_ml

_UNDER_SKIN_MM = 5.5
_SUBCUTANEOUS_MM = (3.5, 9)
_ENHANCED = 1.2  # Watt et al., Radiology 2023
_LEAST_CONTRAST = 1.5  # between gland and fat
_LEAST_GLAND_ML = 1.0
_CUT_OFF_CM2 = 2.0


@dataclass(frozen=True, kw_only=True)
class Tissue:
    volume_ml: float | None  # None when the field of view cuts through the gland
    enhancement_pct: float | None  # None when there is next to no gland


def find_gland(
    pre: np.ndarray, breast: np.ndarray, depth_mm: np.ndarray, grid: Grid, fat_saturated: bool
) -> np.ndarray:
    """What is nearer to gland's signal than to fat's. Fat's drifts with the coil, so it is mapped as well.

    The map starts just under the skin, where even the densest breast has fat.
    """
    inside = eroded(breast) & (depth_mm > _UNDER_SKIN_MM)
    layer = breast & (depth_mm > _SUBCUTANEOUS_MM[0]) & (depth_mm < _SUBCUTANEOUS_MM[1])
    gland = np.zeros_like(inside)
    if not (inside.any() and layer.any()):
        return gland
    sign = 1 if fat_saturated else -1
    level = sign * np.log(np.maximum(pre, 0.01 * np.percentile(pre[inside], 95) + 1e-6))
    fat = seeds = layer & (level <= np.percentile(level[layer], 40))
    coarse, edge = Upright(grid, 8), np.log(_LEAST_CONTRAST)
    for _ in range(5):
        total, weight = (smoothed(coarse.reduce(part), coarse.grid, 12) for part in (level * fat, fat))
        contrast = level - coarse.expand((total + 0.01 * level[fat].mean()) / (weight + 0.01))
        if (above := contrast[inside & (contrast > edge)]).size:  # a voxel half full of gland is the edge
            edge = max(sign * np.log((1 + np.exp(sign * np.median(above))) / 2), np.log(_LEAST_CONTRAST))
        gland = inside & (contrast > edge)
        fat = inside & ~gland | seeds
    return gland


def measure_tissue(
    gland: np.ndarray, pre: np.ndarray, post: np.ndarray, lesions: np.ndarray, grid: Grid
) -> Tissue:
    """Regions of concern count towards the volume, and not as background."""
    face_cm2 = voxel_ml(grid) * 10 / grid.spacing_mm
    cut_cm2 = max(face_cm2[axis] * gland.take(end, axis).sum() for axis in range(3) for end in (0, -1))
    background = gland & ~dilated(lesions)
    enough = background.sum() * voxel_ml(grid) >= _LEAST_GLAND_ML
    return Tissue(
        volume_ml=float(gland.sum() * voxel_ml(grid)) if cut_cm2 < _CUT_OFF_CM2 else None,
        enhancement_pct=100 * float(np.mean(post[background] >= _ENHANCED * pre[background]))
        if enough
        else None,
    )
