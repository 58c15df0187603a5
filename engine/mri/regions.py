"""The measurements of a region, whichever method found it."""

import numpy as np

from engine.mri.findings import Box, Breast, Curve, Grid, Region
from engine.mri.grids import box_around, nested, points_of, voxel_ml

_PLATEAU_PCT = 10  # BI-RADS: the late change of signal
_BEHIND_NIPPLE_MM = 12  # nearer the axis, a nipple found 6 mm off would turn the clock by an hour


def describe_region(breast: Breast, box: Box, mask: np.ndarray, *, score: float, method: str) -> Region:
    """`mask` has the size of `box`, which is on the breast's grid, and is not empty."""
    grid = breast.dynamic.grid
    tight = box_around(mask, grid)
    box, mask = nested(box, tight, grid), mask[tight]
    points_mm = points_of(mask, grid, box)
    x, y, z = points_mm.mean(axis=0).tolist()
    signal = [float(phase[box][mask].mean()) for phase in breast.dynamic.phases]
    before = max(signal[0], 0.01 * max(signal), 1e-6)
    initial = max(signal[1 : breast.dynamic.early + 1])
    return Region(
        box=box,
        mask=mask.copy(),
        centre_lps_mm=(x, y, z),
        clock_position=clock_position((x, y, z), breast.nipple_lps_mm),
        size_mm=size_mm(points_mm, grid),
        volume_ml=len(points_mm) * voxel_ml(grid),
        enhancement_pct=tuple(100 * (value - signal[0]) / before for value in signal),
        initial_enhancement_pct=100 * (initial - signal[0]) / before,
        curve=_curve(initial, signal[-1]) if len(signal) > 2 else None,
        score=score,
        method=method,
    )


def principal_axes(points_mm: np.ndarray) -> np.ndarray:
    """Unit vectors in rows, the longest first."""
    centred = points_mm - points_mm.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1].T[::-1]


def size_mm(points_mm: np.ndarray, grid: Grid) -> float:
    """The 95th percentile of a region's length along its first principal axis (Hirsch et al., figure S10).

    They measure in 2D. We take the percentile over lines parallel to that axis in 3D, so a ball measures its
    diameter.
    """
    axes = principal_axes(points_mm)
    along, *across = axes @ (points_mm - points_mm.mean(axis=0)).T
    voxel_mm = np.linalg.norm(axes @ grid.affine[:3, :3], axis=1)
    rows, columns = (
        np.rint(offsets / step).astype(int) for offsets, step in zip(across, voxel_mm[1:], strict=True)
    )
    _, lines = np.unique(rows * (np.ptp(columns) + 1) + columns, return_inverse=True)
    starts, ends = np.full(lines.max() + 1, np.inf), np.full(lines.max() + 1, -np.inf)
    np.minimum.at(starts, lines, along)
    np.maximum.at(ends, lines, along)
    return float(np.percentile((ends - starts)[lines], 95) + voxel_mm[0] / 2)


def clock_position(
    centre_lps_mm: tuple[float, float, float], nipple_lps_mm: tuple[float, float, float] | None
) -> int | None:
    """Facing her, 3 o'clock is towards her left in either breast."""
    if nipple_lps_mm is None:
        return None
    left, _, up = np.subtract(centre_lps_mm, nipple_lps_mm)
    if np.hypot(left, up) < _BEHIND_NIPPLE_MM:
        return None
    return round(np.degrees(np.arctan2(left, up)) / 30) % 12 or 12


def _curve(early: float, late: float) -> Curve:
    margin = abs(early) * _PLATEAU_PCT / 100
    if abs(late - early) <= margin:
        return Curve.PLATEAU
    return Curve.PERSISTENT if late > early else Curve.WASHOUT
