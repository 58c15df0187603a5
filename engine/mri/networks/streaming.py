"""The U-Net over a whole breast: the logits of its patches, for a small part of their arithmetic.

Pooling in depth with stride 1 and dilations 1, 2 and 4 gives every slice in one pass. Slices stream
through the levels, so each is computed once, and only a few slices of features are held at a time.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from engine.devices import full_precision
from engine.mri.networks.unet import (
    MARGIN,
    PATCH_OUTPUT,
    PERIOD,
    Lengths,
    UNet,
    centre,
    cut,
    output_length,
    overlap,
)

# The CPU compiles kernels for each new shape, so slices share a few sizes of box.
_BOX_STEP = 4 * PERIOD


@dataclass(frozen=True)
class _Conv:
    weight: Tensor
    bias: Tensor

    def __call__(self, image: Tensor) -> Tensor:
        return F.conv2d(image, self.weight, self.bias)


@dataclass(frozen=True)
class _Ascent:
    """A decoder level, with upsampling and joining folded into its first convolution."""

    from_below: Tensor  # the weights of a transposed convolution
    from_skip: _Conv
    second: _Conv

    @classmethod
    def of(cls, block: nn.Module) -> "_Ascent":
        (weight, bias), second = _folded(block)
        width, side = weight.shape[0], weight.shape[-1]
        below, skip = weight[:, :, 0].split([2 * width, width], dim=1)
        tent = weight.new_tensor([0.5, 1.0, 0.5])
        flipped = below.transpose(0, 1).flip(2, 3).reshape(-1, 1, side, side)
        with full_precision():
            spread = F.conv2d(flipped, tent.outer(tent)[None, None], padding=2)
        from_below = _channels_last(spread.view(2 * width, width, side + 2, side + 2))
        return cls(from_below, _Conv(_channels_last(skip), bias), _flat(*second))

    def __call__(self, below: Tensor, skip: Tensor) -> Tensor:
        side = self.from_skip.weight.shape[-1]
        joined = F.conv_transpose2d(below, self.from_below, stride=2, padding=side)
        joined += self.from_skip(centre(skip, [2 * length - 1 for length in below.shape[2:]]))
        return self.second(joined.relu_()).relu_()


class StreamingUNet:
    """A trained U-Net as 2D convolutions in channels-last layout, with batch norm folded in."""

    @torch.no_grad()
    def __init__(self, unet: UNet) -> None:
        first, (weight, bias) = _folded(unet.encoder[0])
        self._stem = _flat(*first)
        # Each slice's share in the slices before it, at it and after it, from one wide convolution.
        self._shares = _Conv(_channels_last(weight.movedim(2, 0).flatten(0, 1)), bias.repeat(3) / 3)
        self._descents = [[_flat(*layer) for layer in _folded(block)] for block in unet.encoder[1:]]
        self._ascents = [_Ascent.of(block) for block in unet.decoder]
        (weight, bias), (to_logit, logit_bias) = unet.to_features.parameters(), unet.to_logit.parameters()
        self._to_features = _flat(weight, bias)
        # The last two layers are linear, so for logits they are one.
        self._head = to_logit.flatten() @ weight.flatten(1)
        self._head_bias = to_logit.flatten() @ bias + logit_bias

    @torch.inference_mode()
    def logits(self, channels: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """For channels (3, slices, rows, columns) with zeros around them. Minus infinity outside the mask."""
        result = np.full(mask.shape, -np.inf, np.float32)
        occupied = np.flatnonzero(mask.any(axis=(1, 2)))
        if not occupied.size:
            return result
        corner, size = _box(mask.any(axis=0))
        start, shape = np.array([occupied[0], *corner]), np.array([np.ptp(occupied) + 1, *size])
        # One copy to the device and one back: between them nothing waits for a GPU.
        encoded = self._encode(self._slices(channels, start - MARGIN, shape + np.multiply(MARGIN, 2)))
        logits = self._head.new_empty(shape.tolist())
        with full_precision():
            for plane, wanted, levels in zip(logits, cut(mask, start, shape), encoded, strict=True):
                if wanted.any():
                    inner, inner_size = _box(wanted, _BOX_STEP)
                    last = self._decode(_narrowed(levels, inner, np.maximum(size - inner_size, inner)))
                    in_plane, _ = overlap(inner, last.shape[2:], size)
                    plane[in_plane] = last[0].movedim(0, -1) @ self._head + self._head_bias
        in_volume, in_box = overlap(start, shape, mask.shape)
        np.copyto(result[in_volume], logits[in_box].cpu().numpy(), where=mask[in_volume])
        return result

    @torch.inference_mode()
    def features(self, patch: np.ndarray, indices: Sequence[int]) -> np.ndarray:
        """`UNet.features` for some output slices of one patch that may be deeper than 19 slices."""
        with full_precision():
            found = {
                index: self._to_features(self._decode(levels))
                for index, levels in enumerate(self._encode(self._slices(patch, (0, 0, 0), patch.shape[1:])))
                if index in indices
            }
        return torch.cat([found[index] for index in indices]).cpu().numpy()

    def _slices(self, channels: np.ndarray, start: Lengths, shape: Lengths) -> Iterator[Tensor]:
        """A box of the channels on the device, slice by slice, with zeros outside the volume."""
        in_volume, (_, depth, rows, columns) = overlap(start, shape, channels.shape[1:])
        inside = torch.from_numpy(channels[in_volume]).to(self._head.device)
        for index in range(shape[0]):
            image = self._head.new_zeros(1, len(channels), *shape[1:])
            if depth.start <= index < depth.stop:
                image[0, :, rows, columns] = inside[:, index - depth.start]
            yield image

    def _encode(self, slices: Iterable[Tensor]) -> Iterator[tuple[Tensor, ...]]:
        """For each output slice, the four levels at that slice."""
        stems = (self._stem(_channels_last(torch.cat(three, dim=1))).relu_() for three in _threes(slices))
        shares = (self._shares(stem).chunk(3, dim=1) for stem in stems)
        top = ((a[0] + b[1]).add_(c[2]).relu_() for a, b, c in _threes(shares))
        stream: Iterator[tuple[Tensor, ...]] = ((image,) for image in top)
        for level, convolutions in enumerate(self._descents):
            stream = _descend(stream, convolutions, dilation=2**level)
        return stream

    def _decode(self, levels: Sequence[Tensor]) -> Tensor:
        *skips, below = levels
        for ascent, skip in zip(self._ascents, reversed(skips), strict=True):
            below = ascent(below, skip)
        return below


def _narrowed(levels: Sequence[Tensor], corner: np.ndarray, spare: np.ndarray) -> list[Tensor]:
    """The levels for an output that starts at `corner` and is smaller by `spare`."""
    parts = []
    for depth, image in enumerate(levels):
        (row, column), (rows, columns) = corner >> depth, image.shape[2:] - (spare >> depth)
        parts.append(image[:, :, row : row + rows, column : column + columns])
    return parts


def _descend(
    stream: Iterable[tuple[Tensor, ...]], convolutions: Sequence[_Conv], dilation: int
) -> Iterator[tuple[Tensor, ...]]:
    """Add the next level to each slice's levels."""
    width = convolutions[0].weight.shape[1]
    # On the CPU a depthwise convolution pools five times as fast as avg_pool2d.
    mean = convolutions[0].weight.new_full((width, 1, 3, 3), 1 / 27)
    waiting: deque[tuple[Tensor, ...]] = deque(maxlen=dilation + 1)
    pooled: deque[Tensor] = deque(maxlen=2 * dilation + 1)
    for levels in stream:
        waiting.append(levels)
        pooled.append(F.conv2d(levels[-1], mean, stride=2, groups=width))
        if len(pooled) == pooled.maxlen:
            image = (pooled[0] + pooled[dilation]).add_(pooled[-1])
            for convolution in convolutions:
                image = convolution(image).relu_()
            yield (*waiting[0], image)


def _threes[T](items: Iterable[T]) -> Iterator[tuple[T, ...]]:
    recent: deque[T] = deque(maxlen=3)
    for item in items:
        recent.append(item)
        if len(recent) == 3:
            yield tuple(recent)


def _box(mask: np.ndarray, step: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The corner and size of an output that covers this 2D mask, in phase with the network's period."""
    spans = np.array([np.flatnonzero(mask.any(axis=axis))[[0, -1]] for axis in (1, 0)])
    corner = spans[:, 0] // PERIOD * PERIOD
    lengths = spans[:, 1] + 1 - corner
    return corner, np.array([output_length(length + (PATCH_OUTPUT - length) % step) for length in lengths])


def _folded(block: Any) -> list[tuple[Tensor, Tensor]]:
    """The weights and bias of a block's two convolutions, each with its batch norm."""
    return [
        fuse_conv_bn_weights(conv.weight, None, bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias)
        for conv, bn in (block[0:2], block[3:5])
    ]


def _flat(weight: Tensor, bias: Tensor) -> _Conv:
    """A 3D convolution as a 2D one over slices joined along the channels."""
    return _Conv(_channels_last(weight.transpose(1, 2).flatten(1, 2)), bias)


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)
