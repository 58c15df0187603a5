"""A site's choices that shape an assessment."""

from pydantic import BaseModel, ConfigDict, PositiveInt, field_validator

from engine.reports.options import ReportOptions
from engine.terms import Population


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    research: bool = False
    population: Population | None = None
    density_cut_points_pct: tuple[float, float, float] | None = None  # None: the built-in ones
    device: str = "auto"  # a torch device; "auto" is CUDA where there is one
    half_precision: bool = False
    max_image_pixels: PositiveInt = 100_000_000
    max_series_voxels: PositiveInt = 1_000_000_000
    reports: ReportOptions = ReportOptions()

    @field_validator("density_cut_points_pct")
    @classmethod
    def _rising(cls, cuts: tuple[float, float, float] | None) -> tuple[float, float, float] | None:
        if cuts and not 0 < cuts[0] < cuts[1] < cuts[2] < 100:
            raise ValueError("must be three rising percentages between 0 and 100")
        return cuts
