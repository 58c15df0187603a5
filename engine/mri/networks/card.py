"""What an MRI bundle's card says of the networks and of the exams that they may score."""

from enum import StrEnum

from engine.bundle import Record
from engine.mri.findings import Mri, Plane
from engine.terms import Side


class Stage(StrEnum):
    """Names the weights too; those of the risk networks end in their fold."""

    SEGMENTER = "segmenter"
    DIAGNOSTIC = "diagnostic"
    RISK = "risk"

    @property
    def so_far(self) -> list["Stage"]:
        """The stages that this one builds on, and itself."""
        return list(Stage)[: list(Stage).index(self) + 1]


class InputKind(Record):
    plane: Plane
    several_post_phases: bool
    fat_saturated: bool
    other_breast: bool

    @classmethod
    def of(cls, mri: Mri, side: Side) -> "InputKind":
        dynamic = mri.breasts[side].dynamic
        return cls(
            plane=dynamic.plane,
            several_post_phases=len(dynamic.phases) > 2,
            fat_saturated=dynamic.fat_saturated,
            other_breast=side.other in mri.breasts,
        )

    def __str__(self) -> str:
        phases = "several post-contrast phases" if self.several_post_phases else "one post-contrast phase"
        return (
            f"{self.plane}, {phases}, "
            f"{'with' if self.fat_saturated else 'no'} fat saturation, "
            f"{'both breasts' if self.other_breast else 'one breast'}"
        )


class Geometry(Record):
    slice_mm: float
    pixel_mm: float
    segmenter_width: int
    classifier_width: int
    kinds: tuple[InputKind, ...]
