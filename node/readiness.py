"""Decides when a study has all arrived: no transfer of it is open, and it has been quiet."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from engine.study import read_study
from engine.terms import Modality
from engine.triage import NOT_A_BREAST_STUDY, readiness, sources_of
from node.jobs import Files
from node.ledger import Ledger, Purpose, State, StudyRecord, arrivals, progress
from node.listener.intake import open_transfers
from node.logs import describe, log
from node.settings import Settings
from node.spool import Spool

_AT_A_TIME = 8


@dataclass(frozen=True)
class Gate:
    settings: Settings
    spool: Spool
    ledger: Ledger
    listening_since: Callable[[], float | None]  # silence counts only while something could have arrived

    def step(self, queue: Modality) -> bool:
        studies = progress.due(self.ledger, queue, _AT_A_TIME)
        arriving = open_transfers(self.spool) if studies else set()
        for study in studies:
            quiet_since = max(study.received_at, self.listening_since() or time.time())
            if self.spool.study(study.uid) in arriving:
                arrivals.hold(self.ledger, study.uid)
            elif study.quiet_s is None:
                self.triage(study)
                return True
            elif quiet_since + study.quiet_s > time.time():
                progress.move(self.ledger, study, due_at=quiet_since + study.quiet_s)
            else:
                self._let_through(study)
        return False

    def triage(self, study: StudyRecord) -> None:
        """Read the headers and hash the files during the quiet period, so that its end waits for neither."""
        folder = self.spool.study(study.uid)
        try:
            paths = [folder / name for name, _ in self.files(study).objects.values()]
            sources = sources_of(read_study(study.uid, paths))
            found = readiness(sources, self.settings.assessment)
            facts: dict[str, Any] = {
                "modality": found.modality,
                "complete": found.complete,
                "patient_id": sources.patient.id,
                "accession_number": sources.accession_number,
                "study_date": str(sources.date or ""),
            }
        except Exception as error:  # a worker will meet it too, and the study will end as failed
            log.debug("triage failed", study=study.id, error=describe(error))
            facts = {"modality": study.queue, "complete": False}
        quiet = self.settings.quiet_periods
        complete_s = quiet.mri_s if facts["modality"] == Modality.MRI else quiet.mammogram_s
        quiet_s = complete_s if facts["complete"] else quiet.partial_s
        if study.state == State.RECEIVING:
            reason = (
                "Waiting until nothing more arrives." if facts["complete"] else "Waiting for more images."
            )
            facts |= {"reason": reason, "quiet_s": quiet_s, "due_at": study.received_at + quiet_s}
        progress.move(self.ledger, study, **facts)

    def files(self, study: StudyRecord) -> Files:
        """What the spool holds of the study now. The listener leaves the hashing to this."""
        objects, hashes = self.ledger.objects(study.id), {}
        for stored in objects:
            if not stored.sha256:
                with (self.spool.study(study.uid) / stored.file).open("rb") as file:
                    hashes[stored.sop_instance_uid, stored.file] = hashlib.file_digest(
                        file, "sha256"
                    ).hexdigest()
        if hashes:
            progress.store_hashes(self.ledger, study.id, hashes)
        return Files(
            study_uid=study.uid,
            objects={
                stored.sop_instance_uid: (
                    stored.file,
                    stored.sha256 or hashes[stored.sop_instance_uid, stored.file],
                )
                for stored in objects
            },
        )

    def _let_through(self, study: StudyRecord) -> None:
        if study.purpose == Purpose.REFERENCE:
            progress.close(
                self.ledger, study, State.REFERENCE, "Pulled from the archive, and not to be assessed."
            )
        elif study.modality or study.generation:
            progress.move(
                self.ledger, study, "ready", f"{study.objects} objects", state=State.QUEUED, reason=""
            )
            log.info("study ready", study=study.id, modality=study.modality, objects=study.objects)
        else:
            progress.close(self.ledger, study, State.IGNORED, NOT_A_BREAST_STUDY)
            log.info("study ignored", study=study.id)
