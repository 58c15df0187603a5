"""Pectoral muscle and dense tissue within the breast."""

import numpy as np
from scipy import ndimage


def segment(image: np.ndarray, breast: np.ndarray, oblique: bool) -> tuple[np.ndarray, np.ndarray]:
    """Pectoral and dense masks."""
    rows, columns = np.ogrid[: breast.shape[0], : breast.shape[1]]
    pectoral = breast & oblique & (rows / (0.5 * len(breast)) + columns / max(1, 0.7 * breast[0].sum()) < 1)
    smooth = ndimage.gaussian_filter(image, len(breast) / 200)
    fat, top = np.percentile(smooth[breast & ~pectoral], (20, 99))
    return pectoral, breast & ~pectoral & (smooth > fat + 0.35 * (top - fat))
