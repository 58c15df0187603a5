"""A ResNet's layers as operations on lists of pixels, with their weights made ready once.

Each takes the (pixels, channels) list and the (tiles, rows, columns) places of what its window reads, and
returns the tiles' outputs as (pixels, channels). `like` is any list of the pixels that it will take.
"""

from math import prod
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from engine.devices import full_precision
from engine.mammography.texture.layout import Shape, Window
from engine.mammography.texture.winograd import SparseTransform, transforms

# How much is done at once. A CPU does best on what fits its cache, and a GPU on all there is.
CPU_STEM_TILES, GPU_STEM_TILES = 32, 2048
CPU_OUTPUTS, GPU_OUTPUTS = 1 << 16, 1 << 24  # tiles times channels
WINOGRAD_BYTES = 384  # tiles times the size of a number
# In a layer's output frame. Packed weights need a full batch of tiles, and larger tiles save multiplications
# but have more weights to read, so only larger frames repay them.
PACKED_PIXELS, LARGE_TILE_PIXELS = 512, 2048


class Operation(Protocol):
    window: Window
    channels: int
    tiles_at_once: int

    def __call__(self, pixels: Tensor, places: Tensor) -> Tensor: ...


class Stem:
    """The 7×7 convolution and the max-pool in one, so that the largest layer is never stored.

    The network's three input channels are equal, so their weights are summed.
    """

    def __init__(self, weight: Tensor, bias: Tensor, like: Tensor) -> None:
        self.window, self.channels = Window(kernel=11, stride=4, tile=8), len(weight)
        self.tiles_at_once = CPU_STEM_TILES if like.is_cpu else GPU_STEM_TILES
        self.weight = weight.sum(1, keepdim=True).to(like).to(memory_format=torch.channels_last)
        self.bias = bias.to(like)

    def __call__(self, pixels: Tensor, places: Tensor) -> Tensor:
        windows = pixels.flatten().index_select(0, places.flatten()).view(*places.shape, 1)
        with full_precision():
            values = F.conv2d(windows.permute(0, 3, 1, 2), self.weight, self.bias, stride=2)
        # The pool's padding is wherever a kernel's centre is off the frame. ReLU follows, so 0 will do.
        values *= places[:, None, 3:-3:2, 3:-3:2].ne(0).to(values.dtype)
        return F.max_pool2d(values, 3, stride=2).permute(0, 2, 3, 1).flatten(0, 2)


class Convolution:
    """One matrix product for each group of channels, with a row for each window. It runs anywhere."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int, like: Tensor) -> None:
        self.window, self.channels = Window(kernel=weight.shape[2], stride=stride), len(weight)
        self.tiles_at_once = (CPU_OUTPUTS if like.is_cpu else GPU_OUTPUTS) // self.channels
        self.groups = like.shape[1] // weight.shape[1]
        self.weight = _as_rows(weight).unflatten(0, (self.groups, -1)).to(like)
        self.bias = bias.view(self.groups, 1, -1).to(like)

    def __call__(self, pixels: Tensor, places: Tensor) -> Tensor:
        windows = F.embedding(places, pixels).unflatten(-1, (self.groups, -1)).movedim(-2, 0).flatten(2)
        return torch.baddbmm(self.bias, windows, self.weight.mT).transpose(0, 1).flatten(1)


class PackedConvolution:
    """The same for one group, by oneDNN."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int, like: Tensor) -> None:
        self.window, self.channels = Window(kernel=weight.shape[2], stride=stride), len(weight)
        self.tiles_at_once = CPU_OUTPUTS // self.channels
        self.product = _PackedProducts(_as_rows(weight)[None].to(like), bias.to(like), self.tiles_at_once)

    def __call__(self, pixels: Tensor, places: Tensor) -> Tensor:
        return self.product(F.embedding(places, pixels).flatten(1))


class WinogradConvolution:
    """A 3×3 convolution in 4/9 of the multiplications with tiles of 2, and in a quarter with tiles of 4."""

    def __init__(self, weight: Tensor, bias: Tensor, tile: int, like: Tensor) -> None:
        self.window, self.channels = Window(kernel=3, tile=tile), len(weight)
        self.tiles_at_once = tiles = WINOGRAD_BYTES // like.element_size()
        inputs, filters, outputs = transforms(tile)
        self.inputs, self.outputs = (SparseTransform(matrix.to(like), tiles) for matrix in (inputs, outputs))
        weights = (filters @ weight.reshape(-1, 9).T).view(-1, *weight.shape[:2])
        biases = outputs.eq(1).all(0)[:, None] * bias  # in the product that reaches each output once
        self.products = _PackedProducts(weights.to(like), biases.to(like), tiles)

    def __call__(self, pixels: Tensor, places: Tensor) -> Tensor:
        products = self.products(self.inputs(F.embedding(places, pixels).flatten(1, 2)).flatten(1))
        return self.outputs(products.unflatten(1, (-1, self.channels))).flatten(0, 1)


def convolution(weight: Tensor, bias: Tensor, stride: int, frame: Shape, like: Tensor) -> Operation:
    """The fastest kind for inputs `like` these. Large tiles would round too much in half precision."""
    pixels = prod(Window(stride=stride).output(frame))
    if pixels < PACKED_PIXELS or not _has_onednn(like):
        return Convolution(weight, bias, stride, like)
    if (weight.shape[2], stride) != (3, 1):
        return PackedConvolution(weight, bias, stride, like)
    is_large = pixels >= LARGE_TILE_PIXELS and like.dtype is torch.float32
    return WinogradConvolution(weight, bias, 4 if is_large else 2, like)


class _PackedProducts:
    """(groups, outputs, inputs) weights times up to `rows` of groups × inputs values, by oneDNN.

    It wants weights in an order of its own for each shape of input, and torch's public functions would put
    them into it on every call. So they are packed once, and the input always has one shape.
    """

    def __init__(self, weights: Tensor, biases: Tensor, rows: int) -> None:
        groups, _, inputs = weights.shape
        self.rows, self.bias = rows, biases.flatten()
        self.settings = [0, 0], [1, 1], [1, 1], groups  # of a 1×1 convolution: padding, stride, dilation
        kernels, shape = weights.reshape(-1, 1, 1, inputs).permute(0, 3, 1, 2), [1, groups * inputs, 1, rows]
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(kernels, *self.settings, shape)

    def __call__(self, values: Tensor) -> Tensor:
        spare = self.rows - len(values)
        image = (F.pad(values, (0, 0, 0, spare)) if spare else values)[None, None].permute(0, 3, 1, 2)
        image = torch.ops.mkldnn._convolution_pointwise(
            image, self.weight, self.bias, *self.settings, "none", [], ""
        )
        return image[0, :, 0, : len(values)].T


def _as_rows(weight: Tensor) -> Tensor:
    """(outputs, window's pixels × inputs)"""
    return weight.permute(0, 2, 3, 1).flatten(1)


def _has_onednn(like: Tensor) -> bool:
    if not (like.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    return like.dtype is torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
