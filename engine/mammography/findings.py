"""What is read from a mammogram."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from engine.errors import LeftOut
from engine.mammography.placement import Placement
from engine.study import Instance
from engine.terms import Category, Side


class Projection(StrEnum):
    CC = "CC"
    MLO = "MLO"


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """One standard view, upright with the chest wall at the left edge: right breasts are mirrored.

    All arrays are (rows, columns) on one working grid, cropped to the breast.
    """

    instance: Instance
    side: Side
    projection: Projection
    device: str  # manufacturer and model, the key of a bundle's statistics and validation
    spacing_mm: float | None  # the texture paper's 0.255, or as stored if coarser; None when not given
    image: np.ndarray  # float32 brightness as shown, 0 to 1, and 0 in air; a raw view has the fixed flavor
    raw: np.ndarray | None  # float32, linear in exposure; only for a For Processing view
    breast: np.ndarray  # bool: all tissue, pectoral muscle included, labels and paddles not
    placement: Placement

    @property
    def name(self) -> str:
        return f"{self.side.letter} {self.projection}"


@dataclass(frozen=True, kw_only=True, eq=False)
class ViewDensity:
    view: View
    pectoral: np.ndarray  # bool, on the view's grid
    dense: np.ndarray  # bool, on the view's grid
    percent_density: float
    dense_area_cm2: float | None
    breast_area_cm2: float | None  # without the pectoral muscle


@dataclass(frozen=True, kw_only=True, eq=False)
class Mammogram:
    views: tuple[ViewDensity, ...]
    breast_density_pct: Mapping[Side, float]  # only the breasts that were imaged
    percent_density: float
    category: Category  # our estimate
    plausible_categories: tuple[Category, ...]  # by held-out errors; holds `category`
    is_screening: bool  # False beside spot, magnified, biopsy or contrast-enhanced images
    method: str
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]  # missing views, digitised film, where the spacing came from
