"""The ensemble's fast path: the plain networks' results from a fraction of their arithmetic.

Batch norm is folded into the convolutions, the stem's three equal channels are summed into one, and each
layer is computed only as far as the breast can reach. It imports nothing but torch.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from copy import deepcopy
from itertools import cycle
from math import prod
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from engine.mammography.texture.background import TABLE_LINES, Activations, Background, Shape
from engine.mammography.texture.convolutions import TILE, convolution, folded
from engine.mammography.texture.network import Block, TextureNetwork

# A CPU does best on what fits its cache, and a GPU on all there is. For each: the frame pixels that go
# through a network together, and the bytes of a layer's output that are made at a time.
CPU_PORTIONS = 1 << 20, 1 << 21
GPU_PORTIONS = 1 << 23, 1 << 40
LIVE_ACTIVATIONS = 4  # a block's input, inner layer, shortcut and output

Memory = Iterator[Tensor]  # buffers that are taken in turn, since fresh pages cost as much as a convolution


class Layer:
    """A sliding `operation` that pads nothing itself, then the shortcut if any, then ReLU."""

    def __init__(
        self,
        operation: Callable[[Tensor], Tensor],
        source: Background,
        *,
        kernel: int,
        stride: int,
        shortcut: Background | None = None,
        relu: bool = True,
    ) -> None:
        self.operation, self.kernel, self.stride = operation, kernel, stride
        self.floor = 0 if relu else -torch.inf
        self.band_bytes = (CPU_PORTIONS if source.table.is_cpu else GPU_PORTIONS)[1]
        self.background = self._background(source, shortcut)

    def __call__(self, x: Activations, memory: Memory, shortcut: Activations | None = None) -> Activations:
        rows, columns = map(min, map(self._reach, x.box), self.background.frame)
        y = Activations(len(x.corner), (rows, columns), self.background, next(memory))
        bands = -(-y.corner.numel() * y.corner.element_size() // self.band_bytes)
        band_rows = -(-rows // (bands * TILE)) * TILE
        for top in range(0, rows, band_rows):
            band = range(top, min(top + band_rows, rows))
            values = self._apply(x, band, range(columns), shortcut)
            torch.clamp(values, min=self.floor, out=y.part(band, range(columns)))
        return y

    def _apply(self, x: Activations, rows: range, columns: range, shortcut: Activations | None) -> Tensor:
        values = self.operation(x.part(self._inputs(rows), self._inputs(columns)))
        return values if shortcut is None else values.add_(shortcut.part(rows, columns))

    def _reach(self, lines: int) -> int:
        """How many lines of output the first so many lines of input have a say in."""
        return (lines - 1 + self.kernel // 2) // self.stride + 1

    def _inputs(self, lines: range) -> range:
        return range(
            lines[0] * self.stride - self.kernel // 2, lines[-1] * self.stride + self.kernel // 2 + 1
        )

    def _background(self, source: Background, shortcut: Background | None) -> Background:
        """From an empty frame with its middle cut out, down to the lines that the table keeps."""
        rows, columns = ((size - 1) // self.stride + 1 for size in source.frame)
        kept = min(rows, TABLE_LINES), min(columns, TABLE_LINES)
        cut = (
            source.frame[0] - (rows - kept[0]) * self.stride,
            source.frame[1] - (columns - kept[1]) * self.stride,
        )
        empty = Background(source.table, cut).whole()
        table = self.operation(F.pad(empty, [0, 0] + [self.kernel // 2] * 4)[None])[0]
        return Background(
            (table + (shortcut.table if shortcut else 0)).clamp(min=self.floor), (rows, columns)
        )


class FastBlock:
    def __init__(self, block: Block, source: Background) -> None:
        self.inner = _convolution_layer(block.conv1, block.bn1, source)
        self.downsample = None
        if block.downsample:
            conv, norm = cast(tuple[nn.Conv2d, nn.BatchNorm2d], block.downsample)
            self.downsample = _convolution_layer(conv, norm, source, relu=False)
        shortcut = self.downsample.background if self.downsample else source
        self.outer = _convolution_layer(block.conv2, block.bn2, self.inner.background, shortcut)

    def __call__(self, x: Activations, memory: Memory) -> Activations:
        shortcut = self.downsample(x, memory) if self.downsample else x
        return self.outer(self.inner(x, memory), memory, shortcut)


class FastEncoder:
    def __init__(self, network: TextureNetwork, air: Background) -> None:
        stem = _convolution_layer(network.encoder.conv1, network.encoder.bn1, air)
        pool = Layer(_max_pool, stem.background, kernel=3, stride=2)  # after ReLU, zeros pad as well as -inf
        self.steps: list[Layer | FastBlock] = [stem, pool]
        background = pool.background
        for block in network.encoder.blocks:
            self.steps.append(fast := FastBlock(block, background))
            background = fast.outer.background
        self.empty_features = background.whole().mean((0, 1), dtype=torch.float32)
        self.offset = torch.zeros_like(self.empty_features)
        if air.table.dtype is not torch.float32:
            # All of the background is rounded the same way, so pooling does not average that error out.
            exact = FastEncoder(network, Background(air.table.float(), air.frame))
            self.offset = exact.empty_features - self.empty_features

    def __call__(self, x: Activations, memory: Memory) -> Tensor:
        for step in self.steps:
            x = step(x, memory)
        return x.pooled() + self.offset


class FastEnsemble:
    """Networks resident on a device, for (views, rows, columns) tensors of one `shape`.

    It is exact for any view, and the faster the less of the frame's bottom and right the breast takes.
    """

    def __init__(
        self,
        networks: Iterable[TextureNetwork],
        shape: Shape,
        device: torch.device,
        precision: torch.dtype = torch.float32,
    ) -> None:
        table = torch.zeros(*(min(size, TABLE_LINES) for size in shape), 1, device=device, dtype=precision)
        self.air = Background(table, shape)
        self.views_at_once = max(1, (CPU_PORTIONS if table.is_cpu else GPU_PORTIONS)[0] // prod(shape))
        self.encoders, self.heads = [], []
        with torch.inference_mode(), _exact_cudnn():
            for network in networks:
                self.encoders.append(FastEncoder(network, self.air))
                self.heads.append(deepcopy(network.head).eval().to(device))

    @torch.inference_mode()
    def __call__(self, views: Tensor) -> Tensor:
        """(views, networks) logits, on the CPU."""
        features = self.features(views).unbind(1)
        return torch.stack([head(pooled) for head, pooled in zip(self.heads, features, strict=True)], 1).cpu()

    @torch.inference_mode()
    def features(self, views: Tensor) -> Tensor:
        """(views, networks, 512) pooled features."""
        if views.shape[1:] != self.air.frame:
            raise ValueError(f"Views of {tuple(views.shape[1:])} do not fit a frame of {self.air.frame}.")
        given, *buffers = (self.air.table.new_empty(0) for _ in range(1 + LIVE_ACTIVATIONS))
        features = []
        for batch in views.split(self.views_at_once):
            rows, columns = _box(batch)
            x = Activations(len(batch), (rows, columns), self.air, given)
            x.corner.copy_(batch[:, :rows, :columns, None])
            with _exact_cudnn():
                features.append(torch.stack([encoder(x, cycle(buffers)) for encoder in self.encoders], 1))
        return torch.cat(features)


def _convolution_layer(
    conv: nn.Conv2d,
    norm: nn.BatchNorm2d,
    source: Background,
    shortcut: Background | None = None,
    relu: bool = True,
) -> Layer:
    weight, bias = folded(conv, norm)
    if source.table.shape[2] == 1:
        weight = weight.sum(1, keepdim=True)
    operation = convolution(weight.to(source.table), bias.to(source.table), conv.stride[0], source.frame)
    return Layer(
        operation, source, kernel=weight.shape[2], stride=conv.stride[0], shortcut=shortcut, relu=relu
    )


def _max_pool(x: Tensor) -> Tensor:
    """Without the indices that `F.max_pool2d` always writes."""
    x = torch.maximum(x[:, :-2:2], x[:, 1:-1:2]).clamp_(min=x[:, 2::2])
    return torch.maximum(x[:, :, :-2:2], x[:, :, 1:-1:2]).clamp_(min=x[:, :, 2::2])


def _box(views: Tensor) -> Shape:
    """How many rows and columns hold anything but 0."""
    used = views.ne(0).any(0)
    rows, columns = (int(F.pad(used.any(axis).nonzero(), (0, 0, 1, 0)).max()) + 1 for axis in (1, 0))
    return rows, columns


def _exact_cudnn() -> AbstractContextManager[None]:
    """cuDNN would otherwise round full precision to TensorFloat-32."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
