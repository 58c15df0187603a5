"""The ensemble's fast path: the plain networks' results from a fraction of their arithmetic.

Batch norm is folded into the convolutions, and each layer is computed only on the tiles that the breast can
reach. It imports nothing but torch.
"""

from collections.abc import Iterable
from copy import deepcopy
from itertools import cycle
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
from engine.mammography.texture.network import Block, TextureNetwork
from engine.mammography.texture.operations import Operation, Stem, convolution

CPU_PIXELS, GPU_PIXELS = 1_500_000, 10_000_000  # of breast that go through a network together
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
        pixels = buffer.resize_(first + len(route.inputs) * area, operation.channels)
        for start in range(0, len(route.inputs), operation.tiles_at_once):
            end = start + operation.tiles_at_once
            values = operation(x.pixels, route.inputs[start:end])
            if shortcut and route.shortcuts is not None:
                values += F.embedding(route.shortcuts[start:end].flatten(), shortcut.pixels)
            torch.clamp(values, min=self.floor, out=pixels[first + start * area : first + end * area])
        return pixels


class FastBlock:
    def __init__(self, block: Block, x: Activations) -> None:
        self.inner = Layer(_convolution(block.conv1, block.bn1, x), x)
        self.downsample = None
        if block.downsample:
            conv, norm = cast(tuple[nn.Conv2d, nn.BatchNorm2d], block.downsample)
            self.downsample = Layer(_convolution(conv, norm, x), x, relu=False)
        inner, shortcut = self.inner.empty, self.downsample.empty if self.downsample else x
        self.outer = Layer(_convolution(block.conv2, block.bn2, inner), inner, shortcut)
        self.empty = self.outer.empty

    def __call__(self, x: Activations, space: Workspace) -> Activations:
        shortcut = self.downsample(x, space) if self.downsample else x
        return self.outer(self.inner(x, space), space, shortcut)


class FastEncoder:
    def __init__(self, network: TextureNetwork, air: Activations) -> None:
        stem = Stem(*_folded(network.encoder.conv1, network.encoder.bn1), air.pixels)
        self.steps: list[Layer | FastBlock] = [Layer(stem, air)]
        for block in network.encoder.blocks:
            self.steps.append(FastBlock(block, self.steps[-1].empty))
        self.empty_features = self.steps[-1].empty.pooled()
        self.offset = torch.zeros_like(self.empty_features)
        if air.pixels.dtype is not torch.float32:
            # All of the background is rounded the same way, so pooling does not average that error out.
            exact = FastEncoder(network, Activations(air.pixels.float(), air.layout))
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
        for network in networks:
            self.encoders.append(FastEncoder(network, air))
            self.heads.append(deepcopy(network.head).eval().to(device))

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
        return torch.stack([encoder(x, space) for encoder in self.encoders], 1)


def _folded(conv: nn.Conv2d, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """The weight and bias of one convolution that does the work of both."""
    assert norm.running_mean is not None
    assert norm.running_var is not None
    weight, bias = fuse_conv_bn_weights(
        conv.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    )
    return weight.detach(), bias.detach()


def _convolution(conv: nn.Conv2d, norm: nn.BatchNorm2d, x: Activations) -> Operation:
    return convolution(*_folded(conv, norm), conv.stride[0], x.layout.frame, x.pixels)
