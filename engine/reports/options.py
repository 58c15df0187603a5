"""Which objects a study gains."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field, field_serializer


class ResultKind(StrEnum):
    REPORT = "report"  # the SR that reads as text
    REGIONS = "regions"  # the SR that draws outlines
    SEGMENTATION = "segmentation"
    SUMMARY = "summary"  # the Secondary Capture picture
    PRESENTATION = "presentation"  # outlines for viewers without SEG


class ReportOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kinds: frozenset[ResultKind] = Field(
        default=frozenset(ResultKind) - {ResultKind.PRESENTATION}, min_length=1
    )
    series_per_view: bool = False  # OHIF opens one SEG of a series
    placeholder_orientation: bool = True  # OHIF loads no mammography SEG without one

    @field_serializer("kinds")
    def _in_order(self, kinds: frozenset[ResultKind]) -> list[ResultKind]:
        """A set's order differs between processes, and would change a digest of these options."""
        return sorted(kinds)
