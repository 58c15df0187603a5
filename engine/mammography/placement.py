"""The way from a view's working grid back to the pixels as they were stored."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Placement:
    """The stored image is flipped, then transposed, then cropped at `origin`, then reduced by `scale`."""

    stored_shape: tuple[int, int]
    scale: tuple[float, float]  # stored pixels for each working pixel, down and across
    flip_rows: bool = False
    flip_columns: bool = False
    transposed: bool = False
    origin: tuple[int, int] = (0, 0)

    def upright(self, stored: np.ndarray) -> np.ndarray:
        """The stored array flipped and transposed, sharing its memory."""
        flipped = stored[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]
        return flipped.T if self.transposed else flipped

    def mask_to_stored(self, mask: np.ndarray) -> np.ndarray:
        """A working-grid mask at the size and in the orientation of the stored image."""
        stored = np.zeros(self.stored_shape, mask.dtype)
        covered = self.upright(stored)[self.origin[0] :, self.origin[1] :]
        rows, columns = (
            ((np.arange(min(room, int(size * scale))) + 0.5) / scale).astype(np.intp)
            for room, scale, size in zip(covered.shape, self.scale, mask.shape, strict=True)
        )
        step = -1 if covered.strides[1] < 0 else 1  # writing backwards is slow
        covered[: len(rows), : len(columns)][:, ::step] = mask.take(columns[::step], 1).take(rows, 0)
        return stored

    def points_to_stored(self, points: np.ndarray) -> np.ndarray:
        """(n, 2) row and column indices, whole at pixel centres, from the working to the stored grid."""
        scaled = (points + 0.5) * self.scale - 0.5 + self.origin
        if self.transposed:
            scaled = scaled[:, ::-1]
        flipped = np.subtract(self.stored_shape, 1) - scaled
        return np.where((self.flip_rows, self.flip_columns), flipped, scaled)
