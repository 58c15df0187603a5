"""What the ledger holds. Times are seconds since the epoch."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engine.assessment import Assessment


class State(StrEnum):
    RECEIVING = "receiving"  # until it has been quiet
    QUEUED = "queued"
    ASSESSING = "assessing"
    DELIVERING = "delivering"
    ASSESSED = "assessed"  # this and the rest are final, until more arrives
    NOT_ASSESSED = "not_assessed"
    FAILED = "failed"
    IGNORED = "ignored"  # neither a mammogram nor a breast MRI
    REFERENCE = "reference"  # pulled as a prior or for a cohort, and not to be assessed


class Purpose(StrEnum):
    CLINICAL = "clinical"
    BACKFILL = "backfill"
    REFERENCE = "reference"


@dataclass(frozen=True, kw_only=True)
class StudyRecord:
    id: int  # the study's number in logs and in the console
    uid: str
    patient_id: str
    accession_number: str
    study_date: str  # YYYY-MM-DD, or empty
    sender: str  # calling AE title
    queue: str  # MR for a study with an MR image, MG for any other
    modality: str | None  # MG or MR once its headers have been read, if it is a breast study
    complete: bool  # four views, or a usable dynamic series
    purpose: str
    state: str
    reason: str
    revision: int  # rises with every change from outside the dispatcher
    objects: int
    first_received_at: float
    received_at: float
    quiet_s: float | None  # None until its headers have been read
    due_at: float
    job: str | None
    failures: int  # of jobs, in a row
    inputs: str  # digest of the files and clinical row that were last assessed
    clinical: str  # digest of that clinical row alone
    generation: int  # of its current results; 0 before the first
    finished_at: float | None
    in_spool: bool  # false once its images and result files have been deleted


@dataclass(frozen=True, kw_only=True)
class StoredObject:
    sop_instance_uid: str
    file: str
    sha256: str | None
    has_pixels: bool


@dataclass(frozen=True, kw_only=True)
class Result:
    """One generation of a study's results."""

    generation: int
    created_at: float
    assessment: dict[str, Any]  # the fields of an Assessment, with paths relative to the spool
    basis: str  # digest of which images were used and of the patient's details
    content: str  # digest of those images' bytes

    @property
    def files(self) -> list[dict[str, str]]:
        """The fields of each ResultFile."""
        return self.assessment["results"]

    @property
    def state(self) -> State:
        """The final state that it leads to."""
        return (
            State.FAILED if self.assessment["reason_code"] == "failed" else State(self.assessment["status"])
        )

    def typed(self) -> Assessment:
        return _assessments().validate_python(self.assessment)


@dataclass(frozen=True, kw_only=True)
class Event:
    at: float
    event: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """How delivery to one destination stands."""

    destination: str
    studies: int  # waiting
    objects: int  # waiting
    delivered: int  # objects, ever
    last_delivery_at: float | None
    last_error: str  # empty when nothing waits or the last attempt went well
    next_attempt_at: float | None  # None unless the whole destination is backing off


@cache
def _assessments() -> Any:
    # Imported late, since `status` reads the ledger and must start quickly.
    from pydantic import TypeAdapter

    from engine.assessment import Assessment

    return TypeAdapter(Assessment)
