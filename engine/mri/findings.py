"""What is read from a breast MRI. Volumes are (slice, row, column), as the scanner stored each slice."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

import numpy as np

from engine.errors import LeftOut
from engine.study import Instance
from engine.terms import Side

Box = tuple[slice, slice, slice]
WHOLE: Box = (slice(None), slice(None), slice(None))
_INITIAL_S = 120


class Plane(StrEnum):
    AXIAL = "axial"
    SAGITTAL = "sagittal"
    CORONAL = "coronal"


class Curve(StrEnum):
    PERSISTENT = "persistent"
    PLATEAU = "plateau"
    WASHOUT = "washout"


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, int, int]
    affine: np.ndarray  # 4×4, from (slice, row, column, 1) to LPS millimetres

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def to_lps_mm(self, indices: np.ndarray) -> np.ndarray:
        return indices @ self.affine[:3, :3].T + self.affine[:3, 3]


@dataclass(frozen=True)
class Frame:
    instance: Instance
    number: int | None = None  # from 1, in a multi-frame object


@dataclass(frozen=True, kw_only=True, eq=False)
class Dynamic:
    """One stack of slices through time. An exam has one, or one for each breast."""

    grid: Grid
    phases: tuple[np.ndarray, ...]  # float32; pre-contrast first, all registered to the first post
    times_s: tuple[float, ...] | None  # from the pre-contrast phase, its gap capped; None if unknown
    frames: tuple[Frame, ...]  # the first post-contrast phase's source, one for each slice
    plane: Plane
    fat_saturated: bool
    protocol: str  # scanner model, plane and kind of sequence: the key of a bundle's validation
    series_names: tuple[str, ...]  # number and description of each series used

    def before_and_early(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        return self.phases[0][box], self.phases[self.early][box]

    @property
    def early(self) -> int:
        """The phase that ends BI-RADS's initial two minutes. Never the last, unless it is the only one."""
        times = self.times_s or ()
        middles_s = {index: (times[index - 1] + times[index]) / 2 for index in range(2, len(times) - 1)}
        return max((index for index, middle_s in middles_s.items() if middle_s <= _INITIAL_S), default=1)


@dataclass(frozen=True, kw_only=True)
class Change:
    """A region against the prior exam."""

    prior_size_mm: float | None  # None: it has no counterpart there
    prior_centre_lps_mm: tuple[float, float, float] | None  # in the prior's own coordinates


@dataclass(frozen=True, kw_only=True, eq=False)
class Region:
    box: Box  # on its breast's grid
    mask: np.ndarray  # bool, the size of the box
    centre_lps_mm: tuple[float, float, float]
    clock_position: int | None  # 1 to 12, facing her; None behind the nipple or when unknown
    size_mm: float
    volume_ml: float
    enhancement_pct: tuple[float, ...]  # over pre-contrast, for each phase: 0 first
    initial_enhancement_pct: float  # the highest of those in the first two minutes
    curve: Curve | None  # None with one post-contrast phase
    score: float  # 0 to 1, for ranking; not a probability
    method: str
    change: Change | None = None  # None: not compared with a prior


@dataclass(frozen=True, kw_only=True, eq=False)
class Breast:
    side: Side
    dynamic: Dynamic
    mask: np.ndarray  # bool, on the dynamic's grid; without heart and chest wall
    fibroglandular_volume_ml: float | None
    background_enhancement_pct: float | None  # share of fibroglandular tissue that enhances by 20% or more
    regions: tuple[Region, ...]  # the most concerning first
    nipple_lps_mm: tuple[float, float, float] | None = None  # None: not in the field of view


@dataclass(frozen=True, kw_only=True, eq=False)
class Mri:
    breasts: Mapping[Side, Breast]  # only the breasts that were imaged
    used: tuple[Instance, ...]
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]
    implant: bool = False  # some header of the study speaks of one
    prior_date: date | None = None
