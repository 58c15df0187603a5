"""The way from a view's working grid back to the pixels as they were stored."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Placement:
    stored_shape: tuple[int, int]
    scale: tuple[float, float]  # stored pixels for each working pixel, down and across
    flip_rows: bool = False
    flip_columns: bool = False

    def mask_to_stored(self, mask: np.ndarray) -> np.ndarray:
        """A working-grid mask at the size and in the orientation of the stored image."""
        rows, columns = (
            np.minimum((np.arange(stored) + 0.5) / scale, size - 1).astype(np.intp)
            for stored, scale, size in zip(self.stored_shape, self.scale, mask.shape, strict=True)
        )
        return mask[:, columns[:: -1 if self.flip_columns else 1]][rows[:: -1 if self.flip_rows else 1]]

    def points_to_stored(self, points: np.ndarray) -> np.ndarray:
        """(n, 2) row and column indices, whole at pixel centres, from the working to the stored grid."""
        scaled = (points + 0.5) * self.scale - 0.5
        flipped = np.subtract(self.stored_shape, 1) - scaled
        return np.where((self.flip_rows, self.flip_columns), flipped, scaled)
