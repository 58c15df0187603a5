"""From the U-Net's probabilities to what the radiologist sees, on the grid that the scanner stored."""

import numpy as np
from scipy import ndimage

from engine.mri.findings import Box, Breast, Region
from engine.mri.grids import nested, voxel_ml
from engine.mri.networks.classifier import REGIONS
from engine.mri.networks.sagittal import SagittalView
from engine.mri.networks.windows import SIDE
from engine.mri.regions import describe_region
from engine.mri.scores import BAND_EDGES, UNET_METHOD

LEAST_VOLUME_ML = 0.014  # a sphere of 3 mm
_LEAST_COVERED = 0.25  # of a kinetic region: a speck within a mass must not stand for it


class ProbabilityMap:
    def __init__(self, breast: Breast, view: SagittalView, sagittal: np.ndarray) -> None:
        self._breast, self._view, self._sagittal = breast, view, sagittal
        self._probability = view.backward(sagittal) * breast.mask[view.box]  # within the view's box

    def bands(self) -> np.ndarray:
        bands = np.zeros(self._breast.mask.shape, np.uint8)
        for edge in BAND_EDGES:
            bands[self._view.box] += self._probability >= edge
        return bands

    def regions(self, *, must_point: bool) -> tuple[Region, ...]:
        """Up to five distinct findings of the U-Net, then the kinetic regions that they do not account for.

        A breast to be re-evaluated needs a place to look at (`must_point`), however faint.
        """
        found = self._findings(0.5, LEAST_VOLUME_ML)
        if must_point and not found:
            found = self._findings(self._probability.max() / 2, 0)[:1]
        covered = np.zeros(self._breast.mask.shape, bool)
        for region in found:
            covered[region.box] |= region.mask
        kinetic = self._breast.regions
        return (*found, *(each for each in kinetic if covered[each.box][each.mask].mean() < _LEAST_COVERED))

    def squares(self, windows: list[Box]) -> tuple[Region, ...]:
        """The breast within each window, scored by the window's mean probability."""
        boxes = [self._view.stored_box(window) for window in windows]
        return tuple(
            self._region(box, self._breast.mask[box], self._sagittal[window].sum() / SIDE**2)
            for window, box in zip(windows, boxes, strict=True)
            if self._breast.mask[box].any()
        )

    def _findings(self, level: float, least_volume_ml: float) -> list[Region]:
        grid = self._breast.dynamic.grid
        labels, count = ndimage.label(self._probability > level, np.ones((3, 3, 3)))
        inside = labels > 0
        voxels = np.bincount(labels[inside] - 1, minlength=count)
        mass = np.bincount(labels[inside] - 1, self._probability[inside], minlength=count)
        large = voxels * voxel_ml(grid) >= least_volume_ml
        boxes = ndimage.find_objects(labels)
        regions = [
            self._region(
                nested(self._view.box, boxes[index], grid),
                labels[boxes[index]] == index + 1,
                mass[index] / voxels[index],
            )
            for index in np.argsort(-mass, kind="stable")[:REGIONS]
            if large[index]
        ]
        return sorted(regions, key=lambda region: -region.score)

    def _region(self, box: Box, mask: np.ndarray, score: float) -> Region:
        return describe_region(self._breast, box, mask, score=min(float(score), 1.0), method=UNET_METHOD)
