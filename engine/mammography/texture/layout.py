"""Where a layer's pixels are kept, so that only those that the breast can reach need be computed.

Outside the breast a view is 0, so beyond the breast's reach a layer gives what it gives for an empty frame.
That background varies only near the frame's edges. So a layer's output is a (pixels, channels) list:

    one pixel of zeros, for the padding | the background's edge lines and one middle line | the reached tiles

A layout depends on the views and not on the weights, so it is worked out once for all five networks.
"""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

Shape = tuple[int, int]

EDGE = 8  # in no layer of a ResNet18 does the padding reach further than this into the frame
KEPT_LINES = 2 * EDGE + 1


@dataclass(frozen=True)
class Window:
    """What a padded layer reads to make one square `tile` of outputs."""

    kernel: int = 1
    stride: int = 1
    tile: int = 1

    def output(self, frame: Shape) -> Shape:
        return (frame[0] - 1) // self.stride + 1, (frame[1] - 1) // self.stride + 1

    def padded(self, frames: Tensor) -> Tensor:
        """A copy of (views, rows, columns) frames, with zeros as far as the first and last tiles read."""
        margin = self.kernel // 2
        below, right = (margin + -size % (self.tile * self.stride) for size in frames.shape[1:])
        return F.pad(frames, (margin, right, margin, below))

    def cut(self, padded: Tensor) -> Tensor:
        """(views, tiles down, tiles across, rows, columns), which share the memory of `padded`."""
        return self._slide(self._slide(padded, 1), 2)

    def touches(self, mask: Tensor) -> Tensor:
        """The tiles whose window holds any of the mask."""
        return self._slide(self._slide(self.padded(mask), 1).amax(-1), 2).amax(-1)

    def _slide(self, padded: Tensor, axis: int) -> Tensor:
        return padded.unfold(axis, (self.tile - 1) * self.stride + self.kernel, self.tile * self.stride)


class Layout:
    """`index` gives the place in the list of each of the (views, rows, columns) pixels."""

    def __init__(self, reached: Tensor, tile: int = 1) -> None:
        self.reached, self.tiling = reached, Window(tile=tile)
        views, rows, columns = reached.shape
        self.frame = rows, columns
        self.tiles = self.tiling.touches(reached).nonzero(as_tuple=True)
        self.first = 1 + min(rows, KEPT_LINES) * min(columns, KEPT_LINES)  # where the tiles start
        self.end = self.first + len(self.tiles[0]) * tile**2

        index = self.tiling.padded(_background_places(self.frame, reached.device).expand(views, -1, -1))
        places = torch.arange(self.first, self.end, dtype=index.dtype, device=index.device)
        self.tiling.cut(index)[self.tiles] = places.view(-1, tile, tile)
        self.index = index[:, :rows, :columns]

    def read(self, window: Window, frames: Tensor) -> Tensor:
        """(tiles, rows, columns): what the window takes from the frames for each tile."""
        return window.cut(window.padded(frames))[self.tiles]


@dataclass(frozen=True, eq=False)
class Activations:
    pixels: Tensor
    layout: Layout

    def pooled(self) -> Tensor:
        """(views, channels) means over the whole frame, in full precision."""
        return F.embedding(self.layout.index, self.pixels).mean((1, 2), dtype=torch.float32)


class Route:
    """For each tile that a layer must make, the places of its inputs and of its shortcut."""

    def __init__(self, window: Window, wanted: Tensor, x: Activations, shortcut: Activations | None) -> None:
        self.layout = layout = Layout(wanted, window.tile)
        self.inputs = layout.read(window, x.layout.index)
        self.shortcuts = layout.read(layout.tiling, shortcut.layout.index) if shortcut else None


def listed(views: Tensor, precision: torch.dtype) -> Activations:
    """(views, rows, columns) as pixels of one channel."""
    layout = Layout(views != 0, tile=16)
    pixels = F.pad(layout.read(layout.tiling, views).flatten(), (layout.first, 0))
    return Activations(pixels.to(precision)[:, None], layout)


def background_pixels(frame: Shape, device: torch.device) -> Tensor:
    """A (1, rows, columns) mask of the pixels that are kept of the background."""
    lines = (torch.arange(size, device=device) for size in frame)
    down, across = ((line <= EDGE) | (line >= len(line) - EDGE) for line in lines)
    return (down[:, None] & across)[None]


@cache
def _background_places(frame: Shape, device: torch.device) -> Tensor:
    """(rows, columns): the place in the list of each pixel that is not reached."""
    down, across = (_kept_line(size, device) for size in frame)
    return 1 + down[:, None] * min(len(across), KEPT_LINES) + across


def _kept_line(size: int, device: torch.device) -> Tensor:
    """For each line of the frame, which of the background's kept lines it equals."""
    line = torch.arange(size, dtype=torch.int32, device=device)
    return torch.maximum(line.clamp(max=EDGE), line - max(0, size - KEPT_LINES))
