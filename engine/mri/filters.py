"""What lies around each voxel of a volume."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from engine.mri.findings import Grid
from engine.mri.grids import as_image


def smoothed(volume: np.ndarray, grid: Grid, sigma_mm: float) -> np.ndarray:
    return ndimage.gaussian_filter(volume, sigma_mm / grid.spacing_mm, mode="nearest", truncate=2.5)


def dilated(volume: np.ndarray, voxels: int = 1) -> np.ndarray:
    """The highest value within so many voxels along each axis."""
    return _picked(np.maximum, volume, voxels)


def eroded(volume: np.ndarray, voxels: int = 1) -> np.ndarray:
    """The lowest value within so many voxels along each axis."""
    return _picked(np.minimum, volume, voxels)


def distance_mm(mask: np.ndarray, grid: Grid) -> np.ndarray:
    """From each voxel to the nearest one of a mask, which must not be empty."""
    image = as_image(mask.view(np.uint8), grid.affine)
    signed = sitk.SignedMaurerDistanceMap(image, squaredDistance=False, useImageSpacing=True)
    return np.where(mask, 0, sitk.GetArrayViewFromImage(signed))


def _picked(pick: np.ufunc, volume: np.ndarray, voxels: int) -> np.ndarray:
    """For windows this small, comparing shifted copies is ten times as fast as SciPy's filters."""
    for axis in (0, 1, 2) * voxels:
        before, volume = volume.swapaxes(0, axis), volume.copy()
        after = volume.swapaxes(0, axis)
        pick(after[1:], before[:-1], out=after[1:])
        pick(after[:-1], before[1:], out=after[:-1])
    return volume
