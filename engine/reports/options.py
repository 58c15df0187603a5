"""Which objects a study gains."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict


class ResultKind(StrEnum):
    REPORT = "report"  # the SR that reads as text
    REGIONS = "regions"  # the SR that draws outlines
    SEGMENTATION = "segmentation"
    SUMMARY = "summary"  # the Secondary Capture picture
    PRESENTATION = "presentation"  # outlines for viewers without SEG


class ReportOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kinds: frozenset[ResultKind] = frozenset(ResultKind) - {ResultKind.PRESENTATION}
