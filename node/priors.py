"""A woman's earlier breast MRI: from the spool if it is still there, or else from the archive."""

import threading
import time
from datetime import date

from engine.study import Instance, text
from engine.terms import Modality
from node.archive import Retriever
from node.associations import Unreachable
from node.jobs import Files
from node.ledger import Purpose, StudyRecord, progress
from node.logs import describe, log
from node.readiness import Gate
from node.retention import drop_images, is_intact

_MOST_PULLS = 3  # her latest MRIs may be of something else, which only their headers can tell
_AT_A_TIME = 2
_SAME_WOMAN = ("IssuerOfPatientID", "PatientBirthDate")


class Priors:
    def __init__(self, gate: Gate, retriever: Retriever | None) -> None:
        self._gate, self._retriever = gate, retriever
        self._ledger, self._spool = gate.ledger, gate.spool
        self._searches: dict[int, threading.Thread] = {}

    def is_settled(self, study: StudyRecord) -> bool:
        """False while the archive is being asked, which goes on in the background."""
        if not self._retriever or not _can_have_prior(study) or study.failures:
            return True
        if search := self._searches.get(study.id):
            return not search.is_alive() and bool(self._searches.pop(study.id))
        if sum(search.is_alive() for search in self._searches.values()) < _AT_A_TIME:
            self._searches[study.id] = threading.Thread(target=self._search, args=(study,), daemon=True)
            self._searches[study.id].start()
        return False

    def find(self, study: StudyRecord) -> Files | None:
        if not _can_have_prior(study):
            return None
        earlier = [
            other
            for other in self._ledger.studies_of(study.patient_id)
            if "" < other.study_date < study.study_date
        ]
        for prior in sorted(earlier, key=lambda other: other.study_date, reverse=True):
            if self._is_usable(prior) and self._is_same_woman(prior, study):
                if prior.finished_at:  # so that retention leaves it while the job runs
                    progress.move(self._ledger, prior, finished_at=time.time())
                return self._gate.files(prior)
        return None

    def _is_usable(self, prior: StudyRecord | None) -> bool:
        if prior and prior.objects and prior.quiet_s is None:
            self._gate.triage(prior)
            prior = self._ledger.study(prior.id)
        return bool(prior and prior.objects and prior.modality == Modality.MRI and prior.complete)

    def _is_same_woman(self, one: StudyRecord, other: StudyRecord) -> bool:
        """Two sites may use one ID. What only one of the studies states cannot tell them apart."""
        pairs = zip(self._identity(one), self._identity(other), strict=True)
        return one.patient_id == other.patient_id and all(a == b for a, b in pairs if a and b)

    def _identity(self, study: StudyRecord) -> list[str]:
        image = next(stored for stored in self._ledger.objects(study.id) if stored.has_pixels)
        header = Instance.read(self._spool.study(study.uid) / image.file).header
        return [text(header, keyword) for keyword in _SAME_WOMAN]

    def _search(self, study: StudyRecord) -> None:
        assert self._retriever is not None
        try:
            found = self._retriever.find(PatientID=study.patient_id)
            today = date.fromisoformat(study.study_date)
            earlier = [
                match for match in found if match.date and match.date < today and match.may_be(Modality.MRI)
            ]
            for match in sorted(earlier, key=lambda match: match.date or today, reverse=True)[:_MOST_PULLS]:
                known = self._ledger.study_with_uid(match.uid)
                if not (known and (is_intact(self._ledger, known) or self._is_usable(known))):
                    self._pull(self._retriever, match.uid)
                if self._is_usable(self._ledger.study_with_uid(match.uid)):
                    return
        except Exception as error:  # the study is assessed all the same
            why = f"the archive {error}" if isinstance(error, Unreachable) else describe(error)
            log.warning("no prior pulled", study=study.id, reason=why)
            self._ledger.note(study.id, "no prior pulled", why)

    def _pull(self, retriever: Retriever, uid: str) -> None:
        try:
            retriever.pull(uid, Purpose.REFERENCE)
        except Unreachable:
            if part := self._ledger.study_with_uid(uid):  # it must never pass for the whole
                drop_images(self._ledger, self._spool, part, "only part of it could be pulled")
            raise


def _can_have_prior(study: StudyRecord) -> bool:
    return bool(study.modality == Modality.MRI and study.complete and study.patient_id and study.study_date)
