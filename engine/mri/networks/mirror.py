"""The other breast, mirrored and registered, as a reference at each place in this one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from engine.mri.findings import Grid
from engine.mri.networks.unet import Lengths, cut
from engine.mri.registration import register

NODES = 17  # on each axis: about one a centimetre, finer than the registration itself


@dataclass(frozen=True, eq=False)
class Mirror:
    """Only the few patches that are asked for are ever resampled."""

    channels: np.ndarray  # the other breast's, on its own sagittal grid
    places: np.ndarray  # from `counterpart_places`
    shape: tuple[int, ...]  # of this breast's grid

    def cut(self, start: Lengths, shape: Lengths) -> np.ndarray:
        """The other breast's channels in a box of this one's grid, with zeros outside that grid."""
        low, high = np.maximum(start, 0), np.minimum(np.add(start, shape), self.shape)
        points = np.moveaxis(np.indices((high - low).tolist(), np.float32), 0, -1) + low
        places = _sampled(self.places, points, self.shape)
        sampled = _sampled(self.channels, np.moveaxis(places, 0, -1), self.channels.shape[1:])
        return cut(sampled, start - low, shape)


def counterpart_places(
    own: np.ndarray, own_mm: np.ndarray, other: np.ndarray, other_mm: np.ndarray
) -> np.ndarray:
    """(3, 17, 17, 17): at nodes that span this breast's grid, the corresponding index in the other's.

    Takes each one's image, 0 outside the breast, and spacing. Sagittal grids are mirror images already.
    """
    own_grid, other_grid = Grid(own.shape, np.diag([*own_mm, 1])), Grid(other.shape, np.diag([*other_mm, 1]))
    nodes = np.indices((NODES,) * 3).reshape(3, -1).T / (NODES - 1) * np.subtract(own.shape, 1)
    places = register(own, own_grid, other, other_grid).to_moving(nodes * own_mm) / other_mm
    return places.T.reshape(3, NODES, NODES, NODES).astype(np.float32)


def _sampled(volume: np.ndarray, indices: np.ndarray, extent: Sequence[int]) -> np.ndarray:
    """(channels, …) interpolated at indices (…, 3) of a grid of this extent with the same corners."""
    unit = 2 * indices / np.maximum(np.subtract(extent, 1), 1) - 1
    points = torch.from_numpy(unit[..., ::-1].astype(np.float32))
    return F.grid_sample(torch.from_numpy(volume)[None], points[None], align_corners=True)[0].numpy()
