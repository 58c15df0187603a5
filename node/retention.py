"""Deleting: images some days after delivery, and all of a patient's data on request."""

import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from engine.files import sync
from node.ledger import Ledger, Purpose, State, StudyRecord
from node.spool import Spool

_DAY_S = 86400
_ABANDONED_AFTER_S = 3600
_AT_A_TIME = 100
_DELETED = "images deleted"


def expire(ledger: Ledger, spool: Spool, image_days: float) -> bool:
    """Only a finished study has a time of finishing, so undelivered work is never deleted."""
    clause = "WHERE in_spool AND finished_at < ? LIMIT ?"
    studies = ledger.select(clause, time.time() - image_days * _DAY_S, _AT_A_TIME)
    return (
        sum(drop_images(ledger, spool, study, f"after {image_days:g} days") for study in studies)
        == _AT_A_TIME
    )


def drop_images(ledger: Ledger, spool: Spool, study: StudyRecord, why: str) -> bool:
    """Delete the files of a finished or a reference study, unless more has arrived. Its scores stay."""
    with ledger.transaction():
        if not ledger.execute(
            "UPDATE studies SET in_spool = 0, objects = 0, revision = revision + 1,"
            " state = iif(finished_at, state, ?), finished_at = coalesce(finished_at, ?)"
            " WHERE id = ? AND revision = ? AND (finished_at = ? OR purpose = ?) RETURNING id",
            *(State.REFERENCE, time.time(), study.id, study.revision, study.finished_at, Purpose.REFERENCE),
        ):
            return False
        ledger.execute("DELETE FROM objects WHERE study = ?", study.id)
        ledger.note(study.id, _DELETED, why)
        doomed = _set_aside(spool.study(study.uid))
    shutil.rmtree(doomed, ignore_errors=True)
    return True


def is_intact(ledger: Ledger, study: StudyRecord) -> bool:
    """The spool has images of it, and none was deleted. `in_spool` holds also for one late object."""
    return not lost_images(ledger, study) and any(stored.has_pixels for stored in ledger.objects(study.id))


def lost_images(ledger: Ledger, study: StudyRecord, since: float = 0) -> bool:
    return any(event.event == _DELETED and event.at >= since for event in ledger.timeline(study.id))


def erase(ledger: Ledger, spool: Spool, patient_id: str) -> int:
    """Remove every study that ever carried this patient ID, with its scores and trail. Returns how many."""
    with ledger.transaction():
        studies = ledger.studies_of(patient_id)
        doomed = [_set_aside(spool.study(study.uid)) for study in studies]
        for study in studies:
            ledger.execute("DELETE FROM studies WHERE id = ?", study.id)
            ledger.execute("DELETE FROM expected WHERE uid = ?", study.uid)
            ledger.note(None, "erased", f"study {study.id}, by request")
    for folder in doomed:
        shutil.rmtree(folder, ignore_errors=True)
    sync(spool.studies)
    # Deleted rows are overwritten, but older copies of their pages lie in the write-ahead log.
    while ledger.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0]["busy"]:
        time.sleep(0.1)
    return len(studies)


def sweep(ledger: Ledger, spool: Spool) -> None:
    """Remove what crashes leave, and make a ledger that was restored from a backup agree with the spool."""
    before = time.time() - _ABANDONED_AFTER_S
    known = {
        spool.study(row["uid"]): row["id"]
        for row in ledger.execute("SELECT id, uid FROM studies WHERE in_spool")
    }
    for folder, study_id in known.items():
        if not folder.exists() and (study := ledger.study(study_id)) and study.in_spool:
            drop_images(ledger, spool, study, "they were no longer in the spool")
    for path in {
        *spool.studies.iterdir(),
        *spool.heartbeats.iterdir(),
        *spool.incoming.iterdir(),
    } - known.keys():
        with suppress(FileNotFoundError):
            if path.suffix == ".deleted" or path.stat().st_mtime < before:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _set_aside(folder: Path) -> Path:
    """Inside the transaction, so that an object arriving now either keeps the folder or is refused."""
    doomed = folder.with_name(f"{secrets.token_hex(8)}.deleted")
    with suppress(FileNotFoundError):
        folder.rename(doomed)
    return doomed
