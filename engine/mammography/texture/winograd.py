"""Winograd's minimal filtering (Lavin and Gray, 2016), for 3×3 convolutions on square tiles."""

import torch
from torch import Tensor
from torch.nn import functional as F

# By the side of the output tile, the matrices that transform a line of the input, filter and output.
_MATRICES = {
    2: (
        [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
        [[1, 0, 0], [1 / 2, 1 / 2, 1 / 2], [1 / 2, -1 / 2, 1 / 2], [0, 0, 1]],
        [[1, 1, 1, 0], [0, 1, -1, -1]],
    ),
    4: (
        [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ],
        [
            [1 / 4, 0, 0],
            [-1 / 6, -1 / 6, -1 / 6],
            [-1 / 6, 1 / 6, -1 / 6],
            [1 / 24, 1 / 12, 1 / 6],
            [1 / 24, -1 / 12, 1 / 6],
            [0, 0, 1],
        ],
        [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
    ),
}


def transforms(tile: int) -> list[Tensor]:
    """The matrices for the flattened squares of the input, the filter and the output."""
    lines = (torch.tensor(matrix, dtype=torch.float32) for matrix in _MATRICES[tile])
    return [torch.kron(line, line) for line in lines]


class SparseTransform:
    """A matrix times each of (tiles, pixels, channels), for up to so many `tiles`.

    As weighted sums of pixels it skips the matrix's zeros, and is several times faster than a matrix product.
    """

    def __init__(self, matrix: Tensor, tiles: int) -> None:
        sums, terms = matrix.nonzero(as_tuple=True)
        self.terms = (terms + matrix.shape[1] * torch.arange(tiles)[:, None]).int()
        self.weights = matrix[sums, terms].repeat(tiles, 1)
        lengths = sums.bincount().repeat(tiles)
        self.starts = (lengths.cumsum(0) - lengths).int().view(tiles, -1)

    def __call__(self, values: Tensor) -> Tensor:
        tiles, _, channels = values.shape
        terms, starts, weights = (each[:tiles].flatten() for each in (self.terms, self.starts, self.weights))
        sums = F.embedding_bag(terms, values.flatten(0, 1), starts, mode="sum", per_sample_weights=weights)
        return sums.view(tiles, -1, channels)
