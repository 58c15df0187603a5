"""Gathers all that shapes a study's result into its manifest."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from engine.bundle import Bundle
from engine.version import VERSION
from node.history import History
from node.jobs import Manifest, digest
from node.ledger import Ledger, StudyRecord, progress
from node.priors import Priors
from node.readiness import Gate
from node.settings import Settings
from node.spool import Spool


@dataclass(frozen=True)
class Planner:
    settings: Settings
    spool: Spool
    ledger: Ledger
    gate: Gate
    history: History
    priors: Priors
    models: tuple[str, ...]

    def is_prepared(self, study: StudyRecord) -> bool:
        return self.priors.is_settled(study)

    def plan(self, study: StudyRecord) -> Manifest | None:
        """None when the study's current result stands, in which case the study has gone back to it."""
        files, clinical = self.gate.files(study), self.history.row_for(study)
        results = [result.typed() for result in self.ledger.results(study.id)]
        if results and digest(files.hashes, clinical) == study.inputs:
            progress.keep_result(self.ledger, study, "the same objects were sent again")
            return None
        if results and not files.objects.keys() >= set(results[-1].used):
            why = "more arrived after its images were deleted; to assess it again, send the whole study"
            progress.keep_result(self.ledger, study, why)
            return None
        give_up = study.failures >= self.settings.workers.attempts
        return Manifest(
            study=files,
            clinical=clinical,
            prior=None if give_up else self.priors.find(study),
            models=self.models,
            options=self.settings.assessment,
            version=VERSION,
            generation=study.generation + 1,
            replaces=tuple(file for assessment in results for file in assessment.results),
            give_up=give_up,
            created=datetime.now(),
        )


def share_models(folders: Sequence[Path], spool: Spool) -> tuple[str, ...]:
    """Copy the bundles into the spool, so that every worker has the same ones, and they do not change."""
    bundles = {bundle.digest: bundle for bundle in map(Bundle.open, folders)}
    for old in spool.models.iterdir():
        if old.name not in bundles:
            shutil.rmtree(old)
    for name, bundle in bundles.items():
        if not (spool.models / name).exists():
            draft = spool.models / "draft"
            draft.mkdir(mode=0o700)
            bundle.copy_into(draft)
            draft.rename(spool.models / name)
    return tuple(bundles)
