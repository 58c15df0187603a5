"""A job is a folder in the spool. The dispatcher writes its manifest; a worker publishes into it."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from engine.assessment import Assessment
from engine.clinical import ClinicalRow
from engine.options import Options
from engine.reports.edition import Edition, ResultFile
from engine.study import Study, read_study
from node.spool import Spool


def digest(*parts: Any) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return dict(value)
        return sorted(value) if isinstance(value, frozenset) else str(value)

    return hashlib.sha256(json.dumps(parts, default=plain, sort_keys=True).encode()).hexdigest()


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Files(_Record):
    """A study as the spool held it at one moment."""

    study_uid: str
    objects: dict[str, tuple[str, str]]  # by SOP instance UID: the file's name and its SHA-256

    def read(self, spool: Spool) -> Study:
        folder = spool.study(self.study_uid)
        return read_study(self.study_uid, (folder / name for name, _ in self.objects.values()))

    @property
    def hashes(self) -> dict[str, str]:
        return {uid: sha256 for uid, (_, sha256) in self.objects.items()}


class Manifest(_Record):
    """All that shapes a result."""

    study: Files
    clinical: ClinicalRow | None
    prior: Files | None
    models: tuple[str, ...]  # digests, which name their folders in the spool
    options: Options
    version: str
    generation: int
    replaces: tuple[ResultFile, ...]
    give_up: bool  # only say that the study could not be assessed
    created: datetime

    @property
    def inputs(self) -> str:
        """The same after a study has merely been sent again."""
        return digest(self.study.hashes, self.clinical)

    @property
    def edition(self) -> Edition:
        prior = self.prior.hashes if self.prior else None
        replaced = [file.sop_instance_uid for file in self.replaces]
        seed = digest(self.inputs, prior, self.models, self.options, self.version, replaced, self.give_up)
        return Edition(seed=seed, created=self.created, generation=self.generation, replaces=self.replaces)


class Outcome(_Record):
    assessment: Assessment  # with paths relative to the spool
    patient: str  # digest of her details, as the results carry them


@dataclass(frozen=True)
class Job:
    folder: Path

    @property
    def manifest_file(self) -> Path:
        return self.folder / "manifest.json"

    @property
    def claim(self) -> Path:
        """Made by the one worker that takes the job, and touched for as long as it lives."""
        return self.folder / "claim"

    @property
    def error_file(self) -> Path:
        return self.folder / "error.txt"

    @property
    def outcome_file(self) -> Path:
        """Appears together with the DICOM files, by one rename of their folder."""
        return self.folder / "result" / "outcome.json"

    def manifest(self) -> Manifest:
        return Manifest.model_validate_json(self.manifest_file.read_bytes())

    def outcome(self) -> Outcome:
        return Outcome.model_validate_json(self.outcome_file.read_bytes())

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
