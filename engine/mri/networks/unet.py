"""The segmenter: a 3D U-Net of unpadded convolutions that maps a 19×75×75 patch to 1×37×37."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

CHANNELS = 3
FEATURES = 16
MARGIN = (9, 19, 19)  # the context on each side of an output voxel: slices, rows, columns
PERIOD = 8  # in plane, the network is shift-invariant only in steps of this many pixels
PATCH_OUTPUT = 37

type Lengths = Sequence[int] | np.ndarray  # in voxels, one for each axis

_CUBE, _SQUARE, _POINT = (3, 3, 3), (1, 3, 3), (1, 1, 1)


class UNet(nn.Module):
    """Four levels, each twice as wide as the one above."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            [
                _block(CHANNELS, width, _CUBE),
                _block(width, 2 * width, _SQUARE),
                _block(2 * width, 4 * width, _POINT),
                _block(4 * width, 8 * width, _POINT),
            ]
        )
        self.decoder = nn.ModuleList(
            [
                _block(12 * width, 4 * width, _POINT),
                _block(6 * width, 2 * width, _SQUARE),
                _block(3 * width, width, _SQUARE),
            ]
        )
        self.to_features = nn.Conv3d(width, FEATURES, 1)
        self.to_logit = nn.Conv3d(FEATURES, 1, 1)

    def features(self, patches: Tensor) -> Tensor:
        """From (n, 3, 19, rows, columns) to the middle slice's (n, 16, 1, rows − 38, columns − 38)."""
        levels = [self.encoder[0](patches)]
        for block in self.encoder[1:]:
            levels.append(block(F.avg_pool3d(levels[-1], 3, stride=2)))
        below = levels.pop()
        for block in self.decoder:
            below = upsampled(below[:, :, 0]).unsqueeze(2)
            below = block(torch.cat([below, centre(levels.pop(), below.shape[2:])], dim=1))
        return self.to_features(below)

    def forward(self, patches: Tensor) -> Tensor:
        """Logits of malignancy, (n, rows − 38, columns − 38)."""
        return self.to_logit(self.features(patches))[:, 0, 0]


def upsampled(images: Tensor) -> Tensor:
    """From n to 2n − 1 pixels a side, with the corners aligned."""
    size = [2 * length - 1 for length in images.shape[2:]]
    return F.interpolate(images, size, mode="bilinear", align_corners=True)


def centre(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """The middle part of the last axes."""
    for axis, length in enumerate(shape, start=-len(shape)):
        tensor = tensor.narrow(axis, (tensor.shape[axis] - length) // 2, length)
    return tensor


def output_length(pixels: int) -> int:
    """The shortest side that the network can give and that holds this many pixels."""
    return max(pixels + (PATCH_OUTPUT - pixels) % PERIOD, PATCH_OUTPUT)


def overlap(start: Lengths, shape: Lengths, whole: Lengths) -> tuple[tuple, tuple]:
    """What a box of the last axes shares with a volume: its index in the volume, and in the box."""
    low, high = np.clip(start, 0, whole), np.clip(np.add(start, shape), 0, whole)
    return (..., *map(slice, low, high)), (..., *map(slice, low - start, high - start))


def cut(volume: np.ndarray, start: Lengths, shape: Lengths) -> np.ndarray:
    """A box of the last axes, with zeros where it lies outside the volume."""
    result = np.zeros((*volume.shape[: -len(shape)], *shape), volume.dtype)
    in_volume, in_box = overlap(start, shape, volume.shape[-len(shape) :])
    result[in_box] = volume[in_volume]
    return result


def patch_box(corner: Lengths, side: int = PATCH_OUTPUT) -> tuple[np.ndarray, np.ndarray]:
    """The start and shape of the input for a square of output whose first voxel is `corner`."""
    return np.subtract(corner, MARGIN), np.add((1, side, side), np.multiply(MARGIN, 2))


def _block(inputs: int, outputs: int, kernel: tuple[int, int, int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        layers += [nn.Conv3d(width, outputs, kernel, bias=False), nn.BatchNorm3d(outputs), nn.ReLU(True)]
    return nn.Sequential(*layers)
