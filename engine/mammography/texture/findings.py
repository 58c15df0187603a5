"""What the texture model says of a mammogram."""

from collections.abc import Mapping
from dataclasses import dataclass

from engine.bundle import ModelUse, ScoreName
from engine.terms import Side


@dataclass(frozen=True, kw_only=True)
class Texture:
    """Scores run from 0 to 1 and are not risks."""

    model: ModelUse
    score: float
    breast_scores: Mapping[Side, float]
    combined_score: float | None  # with age, clips and density, when those are known
    ranked_by: ScoreName  # the score behind the percentile, flag and risk
    percentile: float | None  # None until the bundle has local percentiles
    in_top_tenth: bool | None
    risk: float | None  # a fraction; only after calibration
    risk_horizon_years: float | None
