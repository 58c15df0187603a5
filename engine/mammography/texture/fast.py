"""The ensemble's fast path: the plain networks' results from a fraction of their arithmetic.

Batch norm is folded into the convolutions, and each layer is computed only on the tiles that the breast can
reach. It needs no library but torch.
"""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from itertools import batched, cycle
from threading import Lock
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_weights

from engine.mammography.texture.layout import (
    Activations,
    Layout,
    Route,
    Shape,
    Window,
    background_pixels,
    listed,
)
from engine.mammography.texture.network import FEATURES, Block, ResNet18, TextureNetwork
from engine.mammography.texture.operations import Operation, Stem, convolution

type Normalised = tuple[nn.Conv2d, nn.BatchNorm2d]

CPU_PIXELS, GPU_PIXELS = 1_500_000, 10_000_000  # of breast that go through a network together
# A CPU does best on one network's weights at a time. A GPU waits for each launch, so it takes all five.
CPU_NETWORKS, GPU_NETWORKS = 1, 5
LIVE_ACTIVATIONS = 4  # a block's input, inner layer, shortcut and output


class Workspace:
    """What the networks share while they take the same views."""

    def __init__(self, buffers: list[Tensor]) -> None:
        self.buffers = cycle(buffers)
        self._routes: dict[tuple[Layout, Window], Route] = {}

    def route(self, window: Window, x: Activations, shortcut: Activations | None) -> Route:
        key = x.layout, window
        if key not in self._routes:
            reached = Window(window.kernel, window.stride).touches(x.layout.reached)
            self._routes[key] = Route(window, reached, x, shortcut)
        return self._routes[key]


class Layer:
    """An operation, then the shortcut if any, then ReLU.

    It is built from its inputs for an empty frame, and keeps its own output for one as `empty`.
    """

    def __init__(
        self, operation: Operation, x: Activations, shortcut: Activations | None = None, relu: bool = True
    ) -> None:
        self.operation, self.floor = operation, 0 if relu else -torch.inf
        kept = background_pixels(operation.window.output(x.layout.frame), x.pixels.device)
        route = Route(operation.window, kept, x, shortcut)
        pixels = self._compute(route, x, shortcut, x.pixels.new_empty(0))
        background = F.pad(pixels[route.layout.index[kept]], (0, 0, 1, 0))
        self.empty = Activations(background, Layout(torch.zeros_like(kept)))

    def __call__(self, x: Activations, space: Workspace, shortcut: Activations | None = None) -> Activations:
        route = space.route(self.operation.window, x, shortcut)
        pixels = self._compute(route, x, shortcut, next(space.buffers))
        pixels[: route.layout.first] = self.empty.pixels
        return Activations(pixels, route.layout)

    def _compute(self, route: Route, x: Activations, shortcut: Activations | None, buffer: Tensor) -> Tensor:
        operation, first = self.operation, route.layout.first
        area = operation.window.tile**2
        pixels = buffer.resize_(route.layout.end, operation.channels)
        for start in range(0, len(route.inputs), operation.tiles_at_once):
            end = start + operation.tiles_at_once
            values = operation(x.pixels, route.inputs[start:end])
            if shortcut and route.shortcuts is not None:
                values += F.embedding(route.shortcuts[start:end].flatten(), shortcut.pixels)
            torch.clamp(values, min=self.floor, out=pixels[first + start * area : first + end * area])
        return pixels


class FastBlock:
    def __init__(self, blocks: Sequence[Block], x: Activations) -> None:
        self.inner = Layer(_convolution([(block.conv1, block.bn1) for block in blocks], x), x)
        self.downsample = None
        if blocks[0].downsample:
            projections = [cast(Normalised, block.downsample) for block in blocks]
            self.downsample = Layer(_convolution(projections, x), x, relu=False)
        inner, shortcut = self.inner.empty, self.downsample.empty if self.downsample else x
        outer = _convolution([(block.conv2, block.bn2) for block in blocks], inner)
        self.outer = Layer(outer, inner, shortcut)
        self.empty = self.outer.empty

    def __call__(self, x: Activations, space: Workspace) -> Activations:
        shortcut = self.downsample(x, space) if self.downsample else x
        return self.outer(self.inner(x, space), space, shortcut)


class FastEncoder:
    """Encoders side by side, as one whose channels are in a group for each."""

    def __init__(self, encoders: Sequence[ResNet18], air: Activations) -> None:
        stem = Stem(*_folded([(encoder.conv1, encoder.bn1) for encoder in encoders]), air.pixels)
        self.steps: list[Layer | FastBlock] = [Layer(stem, air)]
        for blocks in zip(*(encoder.blocks for encoder in encoders), strict=True):
            self.steps.append(FastBlock(blocks, self.steps[-1].empty))
        self.empty_features = self.steps[-1].empty.pooled()
        self.offset = torch.zeros_like(self.empty_features)
        if air.pixels.dtype is not torch.float32:
            # All of the background is rounded the same way, so pooling does not average that error out.
            exact = FastEncoder(encoders, Activations(air.pixels.float(), air.layout))
            self.offset = exact.empty_features - self.empty_features

    def __call__(self, x: Activations, space: Workspace) -> Tensor:
        for step in self.steps:
            x = step(x, space)
        return x.pooled() + self.offset


class FastEnsemble:
    """Networks resident on a device, for (views, rows, columns) tensors of one `shape`.

    It is exact for any view, and the faster the more of the view is 0.
    """

    @torch.inference_mode()
    def __init__(
        self,
        networks: Iterable[TextureNetwork],
        shape: Shape,
        device: torch.device,
        precision: torch.dtype = torch.float32,
    ) -> None:
        self.shape, self.device, self.precision = shape, device, precision
        air = listed(torch.zeros(1, *shape, device=device), precision)
        # Kept from one call to the next, since fresh pages cost as much as a convolution.
        self._buffers, self._in_use = [air.pixels.new_empty(0) for _ in range(LIVE_ACTIVATIONS)], Lock()
        self.encoders, self.heads = [], []
        for group in batched(networks, CPU_NETWORKS if air.pixels.is_cpu else GPU_NETWORKS):
            self.encoders.append(FastEncoder([network.encoder for network in group], air))
            self.heads += [deepcopy(network.head).eval().to(device) for network in group]

    @torch.inference_mode()
    def __call__(self, views: Tensor) -> Tensor:
        """(views, networks) logits, on the CPU."""
        features = self.features(views).unbind(1)
        return torch.stack([head(pooled) for head, pooled in zip(self.heads, features, strict=True)], 1).cpu()

    @torch.inference_mode()
    def features(self, views: Tensor) -> Tensor:
        """(views, networks, 512) pooled features."""
        if views.shape[1:] != self.shape:
            raise ValueError(f"Views of {tuple(views.shape[1:])} do not fit a frame of {self.shape}.")
        views = views.to(self.device)
        batches = int(views.count_nonzero()) // (CPU_PIXELS if views.is_cpu else GPU_PIXELS) + 1
        with self._in_use:
            return torch.cat(
                [self._together(batch) for batch in views.tensor_split(min(batches, len(views)))]
            )

    def _together(self, views: Tensor) -> Tensor:
        x, space = listed(views, self.precision), Workspace(self._buffers)
        return torch.cat([encoder(x, space) for encoder in self.encoders], 1).unflatten(1, (-1, FEATURES))


def half_precision_of(device: torch.device) -> torch.dtype | None:
    """The 16-bit numbers that the device has instructions for. Of the two kinds, float16 rounds less."""
    if device.type != "cpu":
        return torch.float16
    has = torch.cpu.get_capabilities()
    return torch.bfloat16 if any(has.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16")) else None


def _folded(layers: Sequence[Normalised]) -> tuple[Tensor, Tensor]:
    """The weight and bias of one grouped convolution that does the work of them all."""
    weights: list[Tensor] = []
    biases: list[Tensor] = []
    for conv, norm in layers:
        mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
        weight, bias = fuse_conv_bn_weights(
            conv.weight, None, mean, variance, norm.eps, norm.weight, norm.bias
        )
        weights.append(weight)
        biases.append(bias)
    return torch.cat(weights), torch.cat(biases)


def _convolution(layers: Sequence[Normalised], x: Activations) -> Operation:
    conv, _ = layers[0]
    return convolution(*_folded(layers), conv.stride[0], x.layout.frame, x.pixels)
