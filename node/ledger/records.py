"""What the ledger holds. Times are seconds since the epoch."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any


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
    attempt: int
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
    state: str  # the final state that it leads to
    reason: str
    research: bool
    assessment: dict[str, Any]  # as `assess --json` prints it
    files: list[dict[str, str]]  # the fields of a ResultFile, each path relative to the spool
    used: list[str]  # SOP Instance UIDs
    basis: str  # digest of which images were used and of the patient's details
    content: str  # digest of those images' bytes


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


@dataclass(frozen=True, kw_only=True)
class ShadowScore:
    patient_id: str
    accession_number: str
    study_uid: str
    bundle_version: str
    side: str | None
    sources: tuple[str, ...]  # device models or MRI protocols
    name: str
    value: float
