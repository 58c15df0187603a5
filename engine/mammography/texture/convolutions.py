"""Unpadded convolutions of (views, rows, columns, channels) tensors, with weights made ready once."""

from math import prod

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_weights

# Winograd's F(4, 3) (Lavin and Gray, 2016): four outputs of a three-tap filter from six products, not twelve.
TILE = 4
_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_FILTER_24THS = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
WINOGRAD_PIXELS = 512  # in a smaller frame, reading twice the weights costs more than is saved


class Convolution:
    def __init__(self, weight: Tensor, bias: Tensor, stride: int = 1) -> None:
        self.weight, self.bias = weight.contiguous(memory_format=torch.channels_last), bias
        self.settings = [0, 0], [stride, stride], [1, 1], 1  # padding, stride, dilation, groups
        if _has_onednn(weight):
            # torch would put the weights into oneDNN's own order again on every call.
            typical = [1, weight.shape[1], 64, 32]
            self.weight = torch.ops.mkldnn._reorder_convolution_weight(self.weight, *self.settings, typical)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.permute(0, 3, 1, 2)
        if self.weight.is_mkldnn:
            y = torch.ops.mkldnn._convolution_pointwise(
                x, self.weight, self.bias, *self.settings, "none", [], ""
            )
        else:
            y = F.conv2d(x, self.weight, self.bias, self.settings[1])
        return y.permute(0, 2, 3, 1)


class WinogradConvolution:
    """A 3×3 convolution in half the multiplications: F(4, 3) down the rows, and directly across them."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.input, self.output = weight.new_tensor(_INPUT), weight.new_tensor(_OUTPUT)
        filters = torch.einsum("pk,oikw->poiw", weight.new_tensor(_FILTER_24THS) / 24, weight)
        # The second product reaches each of the four outputs once, so it carries the bias.
        self.products = [
            Convolution(row[:, :, None], bias * (index == 1)) for index, row in enumerate(filters)
        ]

    def __call__(self, x: Tensor) -> Tensor:
        views, rows, columns, channels = x.shape
        if spare := -(rows - 2) % TILE:
            x = F.pad(x, (0, 0, 0, 0, 0, spare))
        tiles = x.flatten(2).unfold(1, TILE + 2, TILE).flatten(0, 1).mT
        spectra = (self.input @ tiles).view(1, -1, TILE + 2, columns, channels).unbind(2)
        products = torch.stack(
            [product(part) for product, part in zip(self.products, spectra, strict=True)], 2
        )
        return (self.output @ products.flatten(3)).view(views, -1, columns - 2, channels)[:, : rows - 2]


def folded(conv: nn.Conv2d, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """The weight and bias of one convolution that does the work of both."""
    assert norm.running_mean is not None
    assert norm.running_var is not None
    weight, bias = fuse_conv_bn_weights(
        conv.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    )
    return weight.detach(), bias.detach()


def convolution(
    weight: Tensor, bias: Tensor, stride: int, frame: tuple[int, int]
) -> Convolution | WinogradConvolution:
    """The faster of the two. Winograd's is too coarse in half precision, and cuDNN has its own."""
    if stride == 1 and weight.is_cpu and weight.dtype is torch.float32 and prod(frame) >= WINOGRAD_PIXELS:
        return WinogradConvolution(weight, bias)
    return Convolution(weight, bias, stride)


def _has_onednn(weight: Tensor) -> bool:
    if not (weight.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    return weight.dtype is torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
