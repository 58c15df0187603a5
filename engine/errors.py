"""The two expected ways not to get a number. Anything else that is raised is a bug or an outage."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class InputError(Exception):
    """A table, setting, bundle or argument is wrong. The message says what to mend."""


class Reason(StrEnum):
    """Stable codes for why a study was not assessed."""

    NOT_A_BREAST_STUDY = "not_a_breast_study"
    SEVERAL_PATIENTS = "several_patients"
    UNREADABLE = "unreadable"
    TOO_LARGE = "too_large"
    FAILED = "failed"
    IMPLANT = "implant"
    NO_BREAST_FOUND = "no_breast_found"
    NO_STANDARD_VIEW = "no_standard_view"
    SYNTHETIC_ONLY = "synthetic_only"
    TILED = "tiled"
    NO_DYNAMIC_SERIES = "no_dynamic_series"
    NO_PRE_CONTRAST = "no_pre_contrast"
    NO_CONTRAST = "no_contrast"
    PHASE_ORDER_UNKNOWN = "phase_order_unknown"
    MISSING_IMAGES = "missing_images"
    BAD_GEOMETRY = "bad_geometry"


@dataclass(frozen=True)
class LeftOut:
    """An object that arrived with the study and was not used."""

    sop_instance_uid: str
    reason: str


class Refusal(Exception):
    """The study cannot be assessed. The message is in a radiographer's words and names no patient."""

    def __init__(self, reason: Reason, message: str, left_out: Iterable[LeftOut] = ()) -> None:
        self.reason = reason
        self.message = message
        self.left_out = tuple(left_out)
        super().__init__(reason, message, self.left_out)

    def __str__(self) -> str:
        return self.message


class NotScored(Exception):
    """A model does not apply to this exam. The rest of the assessment stands; the message says why."""
