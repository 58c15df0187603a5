"""Synthetic dynamic breast MRI, as arrays with their truth (`scan`) or as DICOM objects (`exam`)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
from pydicom import Dataset
from scipy.spatial.transform import Rotation

from engine.mri.findings import Grid, Plane
from engine.terms import Modality, Side
from training.phantoms.identity import EXAM_DAY, Visit
from training.phantoms.mri_anatomy import Lesion, Points, Woman
from training.phantoms.mri_storage import Clock, Layout, store

__all__ = ["Clock", "Layout", "Lesion", "Scan", "exam", "field_of_view", "scan"]

GLAND_SIGNAL = 200
ONE_CANCER = (Lesion(Side.LEFT),)
_DIRECTIONS = {  # of slices, rows and columns
    Plane.AXIAL: ((0, 0, 1), (0, 1, 0), (1, 0, 0)),
    Plane.SAGITTAL: ((-1, 0, 0), (0, 0, -1), (0, 1, 0)),
    Plane.CORONAL: ((0, 1, 0), (0, 0, -1), (1, 0, 0)),
}
_VOXELS_AT_ONCE = 60_000


def field_of_view(
    plane: Plane = Plane.AXIAL,
    spacing_mm: tuple[float, float, float] = (4.0, 2.0, 2.0),
    *,
    side: Side | None = None,
    shape: tuple[int, int, int] | None = None,
    tilt_deg: float = 0.0,
    flipped: Sequence[int] = (),
) -> Grid:
    """A grid over both breasts or one. `flipped` names the axes that run the other way (0: slice order)."""
    directions = np.array(_DIRECTIONS[plane], float).T
    counts = np.array(shape or np.round(np.abs(directions.T) @ (136 if side else 280, 168, 128) / spacing_mm))
    directions[:, list(flipped)] *= -1
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec((0.6, 0, 0.8) * np.radians([tilt_deg])).apply(directions.T).T
    affine[:3, :3] *= spacing_mm
    centre = ({None: 0, Side.LEFT: 70, Side.RIGHT: -70}[side], -14, 0)
    affine[:3, 3] = centre - affine[:3, :3] @ (counts - 1) / 2
    return Grid((int(counts[0]), int(counts[1]), int(counts[2])), affine)


@dataclass(frozen=True, kw_only=True, eq=False)
class Scan:
    """An exam and its truth. The truth is that of the first post-contrast phase."""

    visit: Visit
    woman: Woman
    grid: Grid
    times_s: tuple[float, ...]
    fat_saturated: bool
    shift_mm: np.ndarray  # where she lay this year
    phases: tuple[np.ndarray, ...]  # uint16; pre-contrast first

    @property
    def lesion_centres_lps_mm(self) -> list[np.ndarray]:
        return [centre + self.shift_mm for centre in self.woman.centres_mm]

    @cached_property
    def lesion_masks(self) -> list[np.ndarray]:
        numbers = range(len(self.woman.lesions))
        return [self._truth(self.woman.lesion_share, number, 1.0) for number in numbers]

    @cached_property
    def gland_mask(self) -> np.ndarray:
        return self._truth(self.woman.gland_share, 1.0)

    def breast_mask(self, side: Side) -> np.ndarray:
        """All between skin and muscle on that side."""
        return self._truth(self.woman.breast_share, side)

    def datasets(self, **storage: Any) -> list[Dataset]:
        """As DICOM objects; `storage` is passed to `store`."""
        return store(
            self.phases, self.grid, self.times_s, self.visit, fat_saturated=self.fat_saturated, **storage
        )

    def _truth(self, share: Any, *arguments: Any) -> np.ndarray:
        return np.concatenate([share(at, *arguments) > 0.5 for at in _slabs(self.grid, self.shift_mm)])


def scan(
    seed: int,
    *,
    lesions: Sequence[Lesion] = ONE_CANCER,
    year: float = 0,
    age_years: int = 56,
    grid: Grid | None = None,
    times_s: Sequence[float] = (0, 90, 180, 270),
    motion_mm: float = 1.0,
    noise: float = 0.04,
    fat_saturated: bool = True,
) -> Scan:
    """The woman that `seed` stands for. Contrast is given just after time 0; `noise` is relative to gland.

    After year 0 she lies a few millimetres off, and motion and noise are new.
    """
    woman, grid = Woman(seed, lesions, year), grid or field_of_view()
    rng = np.random.default_rng([seed, 2, round(abs(year) * 365)])
    shift_mm = rng.uniform(-5, 5, 3) * (year != 0)
    fat, blur_mm = 0.25 if fat_saturated else 2.2, float(np.sqrt(np.mean(grid.spacing_mm**2)))
    phases = []
    for number, time_s in enumerate(times_s):
        sway = rng.normal(size=3)
        sway *= motion_mm * (number != 1) / np.linalg.norm(sway)
        slabs = (woman.signal(_swayed(at, sway), time_s, fat, blur_mm) for at in _slabs(grid, shift_mm))
        phases.append(np.concatenate([_received(signal, noise, rng) for signal in slabs]))
    day = EXAM_DAY + timedelta(days=round(365 * year))
    return Scan(
        visit=Visit(seed=seed, modality=Modality.MRI, age_years=age_years, day=day),
        woman=woman,
        grid=grid,
        times_s=tuple(times_s),
        fat_saturated=fat_saturated,
        shift_mm=shift_mm,
        phases=tuple(phases),
    )


def exam(seed: int, *, layout: Layout = Layout.SERIES_EACH, **options: Any) -> list[Dataset]:
    """`scan(seed, **options)` as DICOM objects. By default she has one cancer, in the left breast."""
    return scan(seed, **options).datasets(layout=layout)


def _slabs(grid: Grid, shift_mm: np.ndarray) -> Iterator[Points]:
    """The voxels' places in her own coordinates, a few slices at a time."""
    slices, rows, columns = np.ix_(*(np.arange(count, dtype=np.float32) for count in grid.shape))
    step = max(1, _VOXELS_AT_ONCE // (rows.size * columns.size))
    for start in range(0, len(slices), step):
        yield [
            a * slices[start : start + step] + b * rows + c * columns + (origin - shift)
            for (a, b, c, origin), shift in zip(grid.affine[:3].tolist(), shift_mm.tolist(), strict=True)
        ]


def _swayed(at: Points, sway_mm: np.ndarray) -> Points:
    """The nipples move twice as far as the chest, and one breast more than the other."""
    reach = 0.7 - at[1] / 120 + at[0] / 600
    return [axis + reach * sway for axis, sway in zip(at, sway_mm.tolist(), strict=True)]


def _received(signal: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    real, imaginary = noise * rng.standard_normal((2, *signal.shape), np.float32)
    return np.rint(GLAND_SIGNAL * np.sqrt((signal + real) ** 2 + imaginary**2)).astype(np.uint16)
