"""Query/Retrieve: finding studies in the site's archive, and pulling them into the spool."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role, evt

from engine.study import day, text, values
from node.associations import Unreachable, associate
from node.ledger import Purpose, StudyRecord, arrivals
from node.listener.intake import Intake, Transfer
from node.peers import Address, Archive

# The Study Root Query/Retrieve information models.
FIND = uid.UID("1.2.840.10008.5.1.4.1.2.2.1")
MOVE = uid.UID("1.2.840.10008.5.1.4.1.2.2.2")
GET = uid.UID("1.2.840.10008.5.1.4.1.2.2.3")
# C-GET must name what it will take beforehand, so it names what an assessment can use.
GET_CLASSES = (
    uid.DigitalMammographyXRayImageStorageForPresentation,
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.ComputedRadiographyImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
)
GET_SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.RLELossless,
)
_PENDING = (0xFF00, 0xFF01)
_SOME_FAILED, _UNKNOWN_DESTINATION = 0xB000, 0xA801
_RETURNED = ("StudyInstanceUID", "StudyDate", "StudyDescription", "ModalitiesInStudy")


@dataclass(frozen=True, kw_only=True)
class Match:
    uid: str
    description: str
    date: date | None
    modalities: tuple[str, ...]  # none if the archive does not say

    def may_be(self, *modalities: str) -> bool:
        return not self.modalities or any(modality in self.modalities for modality in modalities)


@dataclass(frozen=True)
class Retriever:
    archive: Archive
    intake: Intake

    def find(self, **keys: str) -> list[Match]:
        """The studies with exactly these values: the archive would read * and ? in one as wildcards."""
        query = _query(**dict.fromkeys(_RETURNED, "") | keys)
        with associate(self.archive, self.intake.settings.ae_title, [build_context(FIND)]) as association:
            if not association.is_established:
                raise Unreachable("does not answer queries")
            answers = list(association.send_c_find(query, FIND))
        _check(answers[-1][0], "a query")
        return [
            Match(
                uid=text(found, "StudyInstanceUID"),
                description=text(found, "StudyDescription"),
                date=day(found, "StudyDate"),
                modalities=values(found, "ModalitiesInStudy"),
            )
            for status, found in answers
            if status.Status in _PENDING
            and found
            and text(found, "StudyInstanceUID")
            and all(text(found, key) == value for key, value in keys.items())
        ]

    def pull(self, study_uid: str, purpose: Purpose) -> StudyRecord:
        """Raises Unreachable unless all of it is in the spool afterwards."""
        settings, ledger = self.intake.settings, self.intake.ledger
        with arrivals.expecting(ledger, study_uid, purpose):
            query = _query(StudyInstanceUID=study_uid)
            _check(self._get(query) if self.archive.retrieve == "get" else self._move(query), "a retrieval")
        if not ((study := ledger.study_with_uid(study_uid)) and study.objects):
            raise Unreachable(
                f"sent nothing that reached this node: check that it runs, as {settings.ae_title}"
            )
        ledger.note(study.id, f"pulled as {purpose}", f"from {self.archive.address}")
        return study

    def _move(self, query: Dataset) -> Dataset:
        ae_title = self.intake.settings.ae_title
        with associate(self.archive, ae_title, [build_context(MOVE)]) as association:
            if not association.is_established:
                raise Unreachable('does not offer C-MOVE: try retrieve = "get"')
            return list(association.send_c_move(query, ae_title, MOVE))[-1][0]

    def _get(self, query: Dataset) -> Dataset:
        answers: list[int] = []
        storage = [build_context(kind, syntax) for kind in GET_CLASSES for syntax in GET_SYNTAXES]
        with associate(
            self.archive,
            self.intake.settings.ae_title,
            [build_context(GET), *storage],
            ext_neg=[build_role(kind, scp_role=True) for kind in GET_CLASSES],
            handlers=[(evt.EVT_C_STORE, self._on_store, [answers])],
        ) as association:
            if not any(context.abstract_syntax == GET for context in association.accepted_contexts):
                raise Unreachable('does not offer C-GET: try retrieve = "move"')
            status = list(association.send_c_get(query, GET))[-1][0]
        # Objects of the classes that were not asked for count as failed.
        if status.get("Status") == _SOME_FAILED and not any(answers):
            status.Status = 0
        return status

    def _on_store(self, event: Any, answers: list[int]) -> int:
        request, sender = event.request, Address.parse(self.archive.address).ae_title
        uids = (request.AffectedSOPClassUID, request.AffectedSOPInstanceUID)
        with Transfer(self.intake, sender, *uids, event.context.transfer_syntax) as transfer:
            transfer.write(event.encoded_dataset(include_meta=False))
            answers.append(int(transfer.finish()[0]))
        return answers[-1]


def _query(**keys: str) -> Dataset:
    query = Dataset()
    if not all(value.isascii() for value in keys.values()):
        query.SpecificCharacterSet = "ISO_IR 192"
    query.QueryRetrieveLevel = "STUDY"
    for keyword, value in keys.items():
        setattr(query, keyword, value)
    return query


def _check(final: Dataset, what: str) -> None:
    status = final.get("Status")
    if status is None:
        raise Unreachable(f"hung up or fell silent during {what}")
    if status == _UNKNOWN_DESTINATION:
        raise Unreachable("does not know this node's AE title as a place to send to")
    if status:
        raise Unreachable(f"answers {what} with {status:04X}")
