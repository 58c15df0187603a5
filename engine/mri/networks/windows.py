"""The paper's regions of concern: the five most suspicious 49×49 squares, and their U-Net features."""

import numpy as np
import torch
import torch.nn.functional as F

from engine.mri.findings import Box
from engine.mri.networks.classifier import REGIONS
from engine.mri.networks.streaming import StreamingUNet
from engine.mri.networks.unet import FEATURES, cut, output_length, patch_box
from engine.mri.networks.volumes import BreastVolume

SIDE = 49
STRIDE = 24  # half a side, and a multiple of the U-Net's period


def probability_of(unet: StreamingUNet, volume: BreastVolume) -> np.ndarray:
    """Of malignancy, for each voxel; 0 outside the breast."""
    return torch.from_numpy(unet.logits(volume.channels, volume.mask)).sigmoid_().numpy()


def window_features(unet: StreamingUNet, volume: BreastVolume, windows: list[Box]) -> np.ndarray:
    """(5, 32, 49, 49): each window's 16 features, then the other breast's there, or zeros without one."""
    corners = np.array([[span.start for span in window] for window in windows])
    features = np.zeros((len(windows), 2, FEATURES, SIDE, SIDE), np.float32)
    # Windows often lie behind each other, and then share most of their context.
    for place in np.unique(corners[:, 1:], axis=0):
        together = (corners[:, 1:] == place).all(axis=1)
        indices = corners[together, 0]
        start, shape = patch_box((indices.min(), *place), output_length(SIDE))
        shape[0] += np.ptp(indices)
        stacks = [
            cut(volume.channels, start, shape),
            *([volume.mirror.cut(start, shape)] if volume.mirror else []),
        ]
        for breast, stack in enumerate(stacks):
            features[together, breast] = unet.features(stack, indices - indices.min())[..., :SIDE, :SIDE]
    return features.reshape(len(windows), 2 * FEATURES, SIDE, SIDE)


def top_windows(probability: np.ndarray) -> list[Box]:
    """The five squares of highest mean probability on a half-overlapping grid in every slice, best first."""
    plane = [max(length + (SIDE - length) % STRIDE, SIDE) for length in probability.shape[1:]]
    means = F.avg_pool2d(torch.from_numpy(cut(probability, (0, 0), plane)), SIDE, STRIDE).numpy()
    best = np.resize(np.argsort(-means, axis=None, kind="stable"), REGIONS)
    corners = np.transpose(np.unravel_index(best, means.shape)) * (1, STRIDE, STRIDE)
    return [
        np.s_[index : index + 1, row : row + SIDE, column : column + SIDE]
        for index, row, column in corners.tolist()
    ]
