"""From the bytes of one object to a file in the spool and a row in the ledger."""

import os
import re
import secrets
import sqlite3
import struct
import zlib
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Self

from pydicom.uid import PYDICOM_IMPLEMENTATION_UID, UID, ExplicitVRLittleEndian

from engine.files import sync
from node.ledger import Ledger, arrivals
from node.listener.labels import Label
from node.listener.layout import Layout, survey
from node.logs import describe, log
from node.settings import GIB, Settings
from node.spool import Spool

_MIB = 2**20
_WRITE_BACK_BYTES = 2 * _MIB
_PREAMBLE = bytes(128) + b"DICM"


class Status(IntEnum):
    """Answers to a C-STORE (PS3.4 table B.2-1)."""

    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700  # the disk; worth trying again
    TOO_LARGE = 0xA701
    STUDY_TOO_LARGE = 0xA702
    DOES_NOT_MATCH = 0xA900
    CANNOT_UNDERSTAND = 0xC000


@dataclass
class Rejected(Exception):
    status: Status
    comment: str  # quotes nothing from the object


@dataclass(frozen=True)
class Intake:
    settings: Settings
    spool: Spool
    ledger: Ledger


class Transfer:
    """One object on its way in: `write` its data set in pieces, then `finish`."""

    def __init__(
        self,
        intake: Intake,
        sender: str,
        sop_class_uid: str,
        sop_instance_uid: str,
        syntax: UID,
        after: str = "",
    ) -> None:
        """`after` is the folder of the study that its association sent last."""
        self._intake, self._sender, self._syntax = intake, sender, syntax
        self._limits = intake.settings.limits
        self._path = intake.spool.incoming / f"{after}-{secrets.token_hex(10)}"
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS) if syntax.is_deflated else None
        stored_as = ExplicitVRLittleEndian if syntax.is_deflated else syntax
        self._meta = _file_meta(sop_class_uid, sop_instance_uid, stored_as)
        self._size = self._written_back = 0
        self._rejection: Rejected | None = None
        self._descriptor: int | None = None
        self.study_uid = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._descriptor is None:
            return
        try:
            if not self.study_uid and (study_uid := study_in(self._path)):
                arrivals.hold(self._intake.ledger, study_uid)  # its sender will try again
        finally:
            os.close(self._descriptor)
            self._descriptor = None
            self._path.unlink(missing_ok=True)

    def write(self, piece: bytes | memoryview) -> None:
        """After a fault the rest is passed over, since a C-STORE can be answered only at its end."""
        if self._rejection:
            return
        try:
            self._write(piece)
        except Rejected as rejection:
            self._rejection = rejection
        except OSError as error:
            self._rejection = _out_of_resources(error)
        except zlib.error:
            self._rejection = Rejected(Status.CANNOT_UNDERSTAND, "the object cannot be inflated")
        if self._rejection:
            with suppress(sqlite3.Error):
                self.__exit__()

    def _write(self, piece: bytes | memoryview) -> None:
        if self._descriptor is None:
            self._check_room()
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            self._append(self._meta)
        if not self._inflater:
            self._append(piece)
            return
        # Inflated as it comes, so that the size limit holds for what would later be read into memory.
        while inflated := self._inflater.decompress(piece, _MIB):
            self._append(inflated)
            piece = self._inflater.unconsumed_tail

    def _append(self, piece: bytes | memoryview) -> None:
        assert self._descriptor is not None
        self._size += len(piece)
        if self._size > self._limits.object_gib * GIB:
            raise Rejected(Status.TOO_LARGE, f"the object is larger than {self._limits.object_gib:g} GiB")
        while piece:
            piece = piece[os.write(self._descriptor, piece) :]
        if self._size - self._written_back >= _WRITE_BACK_BYTES:
            self._check_room()
            # Linux starts writing now, which leaves little for the final sync.
            if hasattr(os, "posix_fadvise"):
                unwritten = self._size - self._written_back
                os.posix_fadvise(self._descriptor, self._written_back, unwritten, os.POSIX_FADV_DONTNEED)
            self._written_back = self._size

    def _check_room(self) -> None:
        if self._intake.spool.free_bytes < self._limits.free_disk_gib * GIB:
            raise Rejected(Status.OUT_OF_RESOURCES, "the node's disk is nearly full")

    def finish(self) -> tuple[Status, str]:
        """The answer, with a comment when it is a failure."""
        try:
            if not self._rejection:
                self._keep()
                return Status.SUCCESS, ""
            rejection = self._rejection
        except Rejected as error:
            rejection = error
        except arrivals.StudyFull:
            rejection = Rejected(
                Status.STUDY_TOO_LARGE, f"the study has {self._limits.study_objects} objects"
            )
        except (OSError, sqlite3.Error) as error:
            rejection = _out_of_resources(error)
        self._record(rejection)
        return rejection.status, rejection.comment

    def _keep(self) -> None:
        if self._descriptor is None:
            raise Rejected(Status.CANNOT_UNDERSTAND, "the object is empty")
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(len(self._meta))
            layout = survey(file, self._syntax.is_little_endian)
        label, instance_uid = self._identify(layout)
        if label.is_own_result:
            return
        has_pixels = layout.has_pixels and (label.is_usable or not layout.is_whole_header)
        if has_pixels and layout.header_bytes > self._limits.header_mib * _MIB:
            raise Rejected(Status.TOO_LARGE, f"the header is larger than {self._limits.header_mib:g} MiB")
        if not has_pixels:
            os.pwrite(self._descriptor, layout.excerpt, len(self._meta))
            os.ftruncate(self._descriptor, len(self._meta) + len(layout.excerpt))
        self._commit(label, instance_uid, has_pixels)

    def _identify(self, layout: Layout) -> tuple[Label, str]:
        try:
            label, instance_uid = layout.label(), layout.instance_uid()
        except Exception as error:  # what pydicom raises depends on the damage
            raise Rejected(Status.CANNOT_UNDERSTAND, layout.fault or "the header cannot be read") from error
        self.study_uid = label.study_uid
        if layout.fault:
            raise Rejected(Status.CANNOT_UNDERSTAND, layout.fault)
        if not label.study_uid or not instance_uid:
            raise Rejected(Status.DOES_NOT_MATCH, "the object has no study UID or no SOP instance UID")
        return label, instance_uid

    def _commit(self, label: Label, instance_uid: str, has_pixels: bool) -> None:
        assert self._descriptor is not None
        spool, settings = self._intake.spool, self._intake.settings
        folder = spool.study(self.study_uid)
        is_first = not folder.is_dir()
        if is_first:
            folder.mkdir(mode=0o700, exist_ok=True)
        arrival = arrivals.Arrival(
            study_uid=self.study_uid,
            sop_instance_uid=instance_uid,
            patient_id=label.patient_id,
            accession_number=label.accession_number,
            study_date=label.study_date,
            sender=self._sender,
            queue=label.queue,
            path=folder / f"{self._path.name.partition('-')[2]}.dcm",
            has_pixels=has_pixels,
        )
        # A link, so that the transfer counts as open until the ledger has it.
        os.link(self._path, arrival.path)
        try:
            os.fsync(self._descriptor)
            sync(folder)
            if is_first:
                sync(spool.studies)
            replaced = arrivals.add(
                self._intake.ledger, arrival, settings.settle_s, self._limits.study_objects
            )
        except Exception:
            arrival.path.unlink(missing_ok=True)
            raise
        if replaced:
            (folder / replaced).unlink(missing_ok=True)

    def _record(self, rejection: Rejected) -> None:
        status = f"{rejection.status:04X}"
        log.warning("object refused", sender=self._sender, status=status, reason=rejection.comment)
        if rejection.status is not Status.OUT_OF_RESOURCES:
            with suppress(sqlite3.Error):
                study = self._intake.ledger.study_with_uid(self.study_uid)
                detail = f"from {self._sender}, with status {status}: {rejection.comment}"
                self._intake.ledger.note(study.id if study else None, "object refused", detail)


def _out_of_resources(error: Exception) -> Rejected:
    log.error("storing failed", error=describe(error))
    return Rejected(Status.OUT_OF_RESOURCES, "the node cannot write to its disk")


def _file_meta(sop_class_uid: str, sop_instance_uid: str, syntax: str) -> bytes:
    """PS3.10 section 7.1. Packed here because pydicom takes as long over it as the rest of a slice takes."""
    uids = {2: sop_class_uid, 3: sop_instance_uid, 0x10: syntax, 0x12: PYDICOM_IMPLEMENTATION_UID}
    elements = struct.pack("<HH2s2xL2s", 2, 1, b"OB", 2, b"\0\1")
    for element, uid in uids.items():
        value = re.sub(r"[^\d.]", "", uid, flags=re.ASCII)[:64].encode()
        value += bytes(len(value) % 2)
        elements += struct.pack("<HH2sH", 2, element, b"UI", len(value)) + value
    return _PREAMBLE + struct.pack("<HH2sHL", 2, 0, b"UL", 4, len(elements)) + elements


def study_in(path: Path) -> str:
    """The study UID of an unfinished transfer; empty until that much of it has come."""
    with suppress(Exception), path.open("rb") as file:  # it may be gone, or damaged in any way
        file.seek(len(_PREAMBLE) + 8)
        file.seek(int.from_bytes(file.read(4), "little"), os.SEEK_CUR)
        # A data set starts with a low group number, which gives its byte order away.
        return survey(file, little_endian=file.peek(2)[1] == 0).label().study_uid
    return ""


def open_transfers(spool: Spool) -> set[Path]:
    """The folders of the studies that are arriving. With no header yet, it is its association's last."""
    return {
        spool.study(uid) if (uid := study_in(path)) else spool.studies / path.name.partition("-")[0]
        for path in spool.incoming.iterdir()
    }
