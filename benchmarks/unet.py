"""The U-Net over a whole exam, against patches and plain PyTorch in slabs. Needs torch and numpy alone.

The exam is two half-ellipsoid breasts before a chest, as the sagittal grid holds them. Weights and voxels
are random, which does not change the time. gpu.py times a GPU.
"""

import sys
from itertools import batched, product
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.timing import Row, alternate
from engine.mri.networks.streaming import StreamingUNet
from engine.mri.networks.unet import (
    MARGIN,
    PATCH_OUTPUT,
    UNet,
    centre,
    cut,
    output_length,
    patch_box,
    upsampled,
)

PATCH_STRIDE = 32
SHAPE = (96, 205, 205)
PATCHES_AT_ONCE = 2


def random_unet(width: int = 16, seed: int = 0) -> UNet:
    """Its batch norms have seen data, so that every layer passes a signal on and logits are of order one."""
    torch.manual_seed(seed)
    unet = UNet(width)
    for layer in unet.modules():
        if isinstance(layer, torch.nn.BatchNorm3d):
            layer.momentum = 1.0
            torch.nn.init.normal_(layer.bias, std=0.3)
    with torch.no_grad():
        unet(torch.randn(2, 3, 19, 75, 75))
    return unet.eval()


@torch.inference_mode()
def patch_by_patch(unet: UNet, channels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The reference: a patch every 32 pixels of every slice, wherever there is breast."""
    logits = np.zeros(np.add(mask.shape, (0, PATCH_OUTPUT, PATCH_OUTPUT)), np.float32)
    grid = product(range(len(mask)), *(range(0, length, PATCH_STRIDE) for length in mask.shape[1:]))
    corners = [corner for corner in grid if cut(mask, corner, (1, PATCH_STRIDE, PATCH_STRIDE)).any()]
    for some in batched(corners, PATCHES_AT_ONCE):
        patches = torch.from_numpy(np.stack([cut(channels, *patch_box(corner)) for corner in some]))
        for (index, row, column), output in zip(some, unet(patches), strict=True):
            logits[index, row : row + PATCH_OUTPUT, column : column + PATCH_OUTPUT] = output
    return np.where(mask, cut(logits, (0, 0, 0), mask.shape), -np.inf)


@torch.inference_mode()
def in_slabs(unet: UNet, channels: np.ndarray, slab: int = 32) -> np.ndarray:
    """The network's own layers over the whole volume, with dilated pooling in depth as in ours."""
    slices, *plane = channels.shape[1:]
    depth, side, _ = MARGIN
    down, right = (output_length(length) - length + side for length in plane)
    volume = torch.from_numpy(channels).to(unet.to_logit.weight.device)
    volume = F.pad(volume, (side, right, side, down, depth, depth))
    outputs = []
    for first in range(0, slices, slab):
        levels = [unet.encoder[0](volume[None, :, first : first + slab + 2 * depth])]
        for block, step in zip(unet.encoder[1:], (1, 2, 4), strict=True):
            flat = F.avg_pool3d(levels[-1], (1, 3, 3), stride=(1, 2, 2))
            levels.append(
                block((flat[:, :, : -2 * step] + flat[:, :, step:-step] + flat[:, :, 2 * step :]) / 3)
            )
        below = levels.pop()
        for block in unet.decoder:
            below = upsampled(below[0])[None]
            below = block(torch.cat([below, centre(levels.pop(), below.shape[2:])], dim=1))
        outputs.append(unet.to_logit(unet.to_features(below))[0, 0, :, : plane[0], : plane[1]])
    return torch.cat(outputs).float().cpu().numpy()


def breasts(shape: tuple[int, int, int]) -> list[np.ndarray]:
    """Two large breasts: each spans 44% of the slices, 80% of the rows and 60% of the columns."""
    across, down, back = np.ogrid[tuple(slice(0, 1, length * 1j) for length in shape)]
    in_plane = ((down - 0.5) / 0.4) ** 2 + ((back - 0.65) / 0.6) ** 2
    return [(((across - middle) / 0.22) ** 2 + in_plane < 1) & (back < 0.65) for middle in (0.25, 0.75)]


def rows() -> list[Row]:
    unet = random_unet().to(memory_format=torch.channels_last_3d)  # the baselines' faster layout
    streaming = StreamingUNet(unet)
    channels = np.random.default_rng(0).standard_normal((3, *SHAPE), np.float32)
    left, right = breasts(SHAPE)
    contenders = {
        "ours": lambda: [streaming.logits(channels, mask) for mask in (left, right)],
        "slabs": lambda: in_slabs(unet, channels),
        "patches": lambda: patch_by_patch(unet, channels, left | right),
    }
    contenders["ours"]()
    seconds = alternate(contenders, rounds=2)
    work = f"U-Net over an exam of {'×'.join(map(str, SHAPE))} voxels"
    baselines = {
        "patches": ("patch by patch, over the breasts", 20),
        "slabs": ("plain PyTorch over the whole volume in slabs", 2),
    }
    return [
        Row(work=work, baseline=baseline, ours_s=seconds["ours"], baseline_s=seconds[name], target=target)
        for name, (baseline, target) in baselines.items()
    ]


if __name__ == "__main__":
    print(*rows(), sep="\n")
