"""The front of the chest muscles behind one breast. Volumes are upright: (up, back, left).

The wall is faint in places, and gland and tumour have stronger edges. But it alone is an edge that runs,
smooth and bowed forward, across the whole breast without leaving the body. So every such surface is tried.
"""

from itertools import product

import numpy as np
from scipy import ndimage

from engine.mri.body import Body, Mound
from engine.mri.shading import air_level

_COLUMN_MM = 8
_REACH_MM = (90, 70)  # up and sideways from the nipple
# Slopes and bows (per millimetre) of a chest, sideways from the breastbone and upward.
_OUTWARD = np.array(list(product(np.linspace(-0.1, 0.9, 11), np.linspace(0, 0.008, 5))))
_UPWARD = np.array(list(product(np.linspace(-0.5, 0.5, 11), np.linspace(-0.001, 0.003, 5))))
_BEHIND_BREASTBONE_SKIN_MM = 35
_LEAST_VOTE = 0.04


def wall_votes(signal: np.ndarray, enhancing: np.ndarray, body: Body, fat_saturated: bool) -> np.ndarray:
    """From -1 to 1 for each voxel: does the wall begin here?"""
    step = body.grid.spacing_mm[1]
    soft = ndimage.uniform_filter(signal, (3, 1, 3), mode="nearest")
    before, behind = _slab(soft, -max(1, round(6 / step))), _slab(soft, max(1, round(6 / step)))
    contrast = (behind - before) / (behind + before + 1e-6) * (1 if fat_saturated else -1)
    contrast -= ndimage.uniform_filter1d(contrast.clip(-0.1, 0.1), int(40 / step), 1)  # shading is no edge
    votes = np.maximum(contrast / (np.abs(contrast) + 0.08), -0.4)
    votes -= _slab(enhancing.astype(np.float32), max(1, round(10 / step)))  # muscle hardly enhances
    # Where the scanner's distortion correction left a blank margin, its edge is no wall.
    blank = ndimage.maximum_filter1d(soft < 0.25 * air_level(signal), 2 * round(8 / step) + 1, axis=1)
    votes *= (body.depth_mm > 6) & ~blank
    in_air = np.arange(signal.shape[1])[:, None] < body.front[:, None] - 4 / step
    return np.where(in_air, -0.7 * (body.front < signal.shape[1])[:, None], votes).astype(np.float32)


def find_wall(votes: np.ndarray, body: Body, mound: Mound, outward: int) -> np.ndarray:
    """(up, left): the wall's index from the front; past the grid if unseen. `outward` is +1 on her left."""
    spacing, (ups, depth, lefts) = body.grid.spacing_mm, votes.shape
    up_mm = (np.arange(ups) - mound.apex[0]) * spacing[0]
    out_mm = (np.arange(lefts) - mound.apex[2]) * spacing[2] * outward
    across, upward = _curves(_OUTWARD, out_mm) / spacing[1], _curves(_UPWARD, up_mm) / spacing[1]
    strides = np.maximum(1, np.rint(_COLUMN_MM / spacing)).astype(int)
    rows = np.flatnonzero(np.abs(up_mm) <= _REACH_MM[0])[:: strides[0]]
    own = np.arange(lefts)[mound.columns]
    columns = own[np.abs(out_mm[own]) <= _REACH_MM[1]][:: strides[2]]

    # A surface is the sum of two curves, so the votes can be summed along one and then along the other.
    margin = int(np.abs(upward[:, rows]).max()) + 1
    sampled = np.pad(votes[rows][:, :, columns], [(0, 0), (margin, margin), (0, 0)], mode="edge")
    sampled[:, margin + depth :] = 0
    by_row = _summed_along(sampled.transpose(2, 1, 0), across[:, columns])
    scores = _summed_along(by_row.transpose(2, 1, 0), upward[:, rows])[:, margin : margin + depth]
    scores = scores / (len(rows) * len(columns))  # (upward curve, depth, outward curve)

    thickness_mm = (np.arange(depth) - mound.apex[1]) * spacing[1]
    scores[:, thickness_mm < 15] = -np.inf
    if mound.cleft:
        at_breastbone = np.arange(depth)[:, None] + across[:, mound.cleft[1]]
        cover_mm = (at_breastbone - mound.cleft[0]) * spacing[1]
        scores[:, (cover_mm < 0) | (cover_mm > _BEHIND_BREASTBONE_SKIN_MM)] = -np.inf
    # Of two surfaces that fit alike, the nearer is the muscle and the farther the ribs or the back.
    best = np.unravel_index((scores - thickness_mm[:, None] / 3000).argmax(), scores.shape)
    if scores[best] < _LEAST_VOTE and not (mound.cleft and np.isfinite(scores[best])):
        return np.full((ups, lefts), float(depth))
    wall = best[1] + upward[best[0]][:, None] + across[best[2]]
    return _followed(_followed(wall, votes, spacing), votes, spacing)


def _curves(shapes: np.ndarray, distance_mm: np.ndarray) -> np.ndarray:
    return shapes[:, :1] * distance_mm + shapes[:, 1:] * distance_mm**2


def _slab(volume: np.ndarray, count: int) -> np.ndarray:
    """The mean of `count` voxels from each one backward, or of those before it when negative."""
    weights = np.zeros(2 * abs(count) + 1)
    weights[slice(count, 2 * count) if count > 0 else slice(0, -count)] = 1 / abs(count)
    return ndimage.correlate1d(volume, weights, axis=1, mode="nearest")


def _summed_along(votes: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """From (place, depth, n) and (curve, place), to (curve, depth, n)."""
    depth = votes.shape[1]
    at = np.clip(np.arange(depth) + np.rint(curves).astype(int)[:, :, None], 0, depth - 1)
    total = np.zeros((len(curves), *votes.shape[1:]), votes.dtype)
    for place, line in enumerate(np.ascontiguousarray(votes)):
        total += line.take(at[:, place], axis=0)
    return total


def _followed(wall: np.ndarray, votes: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Let the surface follow the muscle's own bulges, by up to 12 mm."""
    offsets = np.arange(-int(12 / spacing_mm[1]), int(12 / spacing_mm[1]) + 1)[:, None]
    at = np.clip(np.rint(wall).astype(int)[:, None] + offsets, 0, votes.shape[1] - 1)
    sigmas = 9 / spacing_mm
    near = ndimage.gaussian_filter(np.take_along_axis(votes, at, axis=1), sigmas * (1, 0, 1))
    near -= 0.25 * (offsets * spacing_mm[1] / 12) ** 2
    return wall + ndimage.gaussian_filter(offsets[near.argmax(axis=1), 0].astype(float), sigmas[::2] * 0.7)
