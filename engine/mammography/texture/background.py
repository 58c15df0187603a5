"""Activations kept only where the breast can have changed them.

Outside the breast a view is 0, so beyond the breast's reach a layer gives what it gives for an empty frame.
Tensors here are channels-last: (views, rows, columns, channels).
"""

import torch
from torch import Tensor
from torch.nn import functional as F

Shape = tuple[int, int]

EDGE = 8  # in no layer of a ResNet18 does the padding reach further than this into the frame
TABLE_LINES = 2 * EDGE + 1
BEFORE, AFTER = 3, 6  # the most lines that a layer reads before the frame, and past the box


class Background:
    """A layer's output for an empty frame.

    It varies only near the frame's edges, so the `table` keeps those rows and columns and one middle line.
    """

    def __init__(self, table: Tensor, frame: Shape) -> None:
        self.table, self.frame = table, frame
        self._entries = F.pad(table, (0, 0, 0, 1, 0, 1)).flatten(0, 1)
        self._rows = _table_lines(frame[0], table.shape[0]).to(table.device) * (table.shape[1] + 1)
        self._columns = _table_lines(frame[1], table.shape[1]).to(table.device)

    def part(self, rows: slice, columns: slice) -> Tensor:
        """(rows, columns, channels), with zeros past the frame's bottom and right edges."""
        return F.embedding(self._rows[rows, None] + self._columns[columns], self._entries)

    def whole(self) -> Tensor:
        return self.part(*map(slice, self.frame))


class Activations:
    """The `box` at the frame's top left that may differ from the background, with a margin around it.

    The margin is ready at once; whoever makes the activations then fills `corner`.
    """

    def __init__(self, views: int, box: Shape, background: Background, memory: Tensor) -> None:
        self.box, self.background = box, background
        rows, columns = box
        channels = background.table.shape[2]
        self._canvas = memory.resize_(views, BEFORE + rows + AFTER, BEFORE + columns + AFTER, channels)
        self._canvas[:, :BEFORE] = self._canvas[:, :, :BEFORE] = 0
        inside = self._canvas[:, BEFORE:, BEFORE:]
        inside[:, rows:] = background.part(slice(rows, rows + AFTER), slice(columns + AFTER))
        inside[:, :rows, columns:] = background.part(slice(rows), slice(columns, columns + AFTER))
        self.corner = inside[:, :rows, :columns]

    def part(self, rows: range, columns: range) -> Tensor:
        """These lines of the frame, which may run into the margin."""
        down, across = (slice(BEFORE + lines.start, BEFORE + lines.stop) for lines in (rows, columns))
        return self._canvas[:, down, across]

    def pooled(self) -> Tensor:
        """(views, channels) means over the whole frame, in full precision."""
        whole = self.background.whole().repeat(len(self.corner), 1, 1, 1)
        whole[:, : self.box[0], : self.box[1]] = self.corner
        return whole.mean((1, 2), dtype=torch.float32)


def _table_lines(size: int, kept: int) -> Tensor:
    """Where in the padded table each line of the frame is, and each line of the margin past it."""
    line = torch.arange(size + AFTER)
    return torch.maximum(line.clamp(max=EDGE), line - (size - kept)).where(line < size, kept)
