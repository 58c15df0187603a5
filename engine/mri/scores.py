"""What the MRI networks say of an exam."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from engine.bundle import ModelUse
from engine.mri.findings import Region
from engine.terms import Side

BAND_EDGES = (0.25, 0.5, 0.75)
UNET_METHOD = "the model's U-Net"


class RiskGroup(StrEnum):
    LOWER = "lower"
    MEDIUM = "medium"
    HIGHER = "higher"


@dataclass(frozen=True, kw_only=True)
class FollowUp:
    months: int  # 0: re-evaluate now
    advice: str


@dataclass(frozen=True, kw_only=True, eq=False)
class BreastScores:
    regions: tuple[Region, ...]  # to report: the U-Net's, and the kinetic ones that it did not find
    bands: np.ndarray  # uint8 on the breast's grid: how many of BAND_EDGES the probability reaches
    diagnostic_score: float | None
    one_year_score: float | None
    one_year_risk: float | None  # a fraction; only after calibration
    group: RiskGroup | None
    follow_up: FollowUp | None
    note: str | None  # the condition on the score, or why there is no score or interval
    top_regions: tuple[Region, ...] = ()  # the five squares that fed the classifiers; not for reports
    images_only_score: float | None = None  # the one-year score with all demographics unknown


@dataclass(frozen=True, kw_only=True, eq=False)
class MriScores:
    model: ModelUse
    breasts: Mapping[Side, BreastScores]
    follow_up: FollowUp | None  # the stricter of her breasts'
