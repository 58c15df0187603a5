"""What tells one set of results for a study from another."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from engine.reports.options import ResultKind


@dataclass(frozen=True, kw_only=True)
class ResultFile:
    kind: ResultKind
    path: Path
    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str


@dataclass(frozen=True, kw_only=True)
class Edition:
    """The same findings and edition always give the same bytes."""

    seed: str  # every UID is derived from it: a digest of all that shapes the result
    created: datetime
    generation: int = 1
    replaces: tuple[ResultFile, ...] = ()  # the earlier generations' objects; their files may be gone
