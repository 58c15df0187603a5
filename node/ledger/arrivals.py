"""What the listener and Query/Retrieve write to the ledger."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from node.ledger.queries import Ledger
from node.ledger.records import Purpose, State

_LONGEST_PULL_S = 3600  # in case whoever asked is killed
_STRAGGLERS_S = 300


class StudyFull(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class Arrival:
    study_uid: str
    sop_instance_uid: str
    patient_id: str
    accession_number: str
    study_date: str
    sender: str
    queue: str
    path: Path
    has_pixels: bool


def add(ledger: Ledger, arrival: Arrival, settle_s: float, most_objects: int) -> str | None:
    """Record an object that is on disk, and open its study. Returns the file of the copy that it replaces."""
    now = time.time()
    with ledger.transaction():
        arrival.path.stat()  # retention or erasure may have taken the folder since the file went in
        study_id, objects, opens = _study_for(ledger, arrival, now)
        key = (study_id, arrival.sop_instance_uid)
        earlier = ledger.execute("SELECT file FROM objects WHERE study = ? AND sop_instance_uid = ?", *key)
        if not earlier and objects >= most_objects:
            raise StudyFull
        ledger.execute(
            "REPLACE INTO objects VALUES (?, ?, ?, NULL, ?)", *key, arrival.path.name, arrival.has_pixels
        )
        ledger.execute("INSERT OR IGNORE INTO patients VALUES (?, ?)", study_id, arrival.patient_id)
        # 'MR' sorts after 'MG', so one MR image puts the study in that queue.
        ledger.execute(
            "UPDATE studies SET objects = objects + ?, revision = revision + 1, received_at = ?, due_at = ?,"
            " quiet_s = NULL, failures = 0, queue = max(queue, ?) WHERE id = ?",
            *(not earlier, now, now + settle_s, arrival.queue, study_id),
        )
        if opens:
            ledger.note(study_id, opens, f"from {arrival.sender}")
    return earlier[0]["file"] if earlier else None


def _study_for(ledger: Ledger, arrival: Arrival, now: float) -> tuple[int, int, str]:
    """Its id, how many objects it has, and the event that this arrival is, if it opens the study."""
    expected = ledger.execute(
        "SELECT purpose FROM expected WHERE uid = ? AND until > ?", arrival.study_uid, now
    )
    purpose = expected[0]["purpose"] if expected else Purpose.CLINICAL
    known = ledger.execute("SELECT id, objects, state, purpose FROM studies WHERE uid = ?", arrival.study_uid)
    if not known:
        [(study_id,)] = ledger.execute(
            "INSERT INTO studies (uid, patient_id, accession_number, study_date, sender, purpose, state,"
            " first_received_at, received_at) VALUES (?, ?, ?, ?, ?, ?, 'receiving', ?, ?) RETURNING id",
            *(arrival.study_uid, arrival.patient_id, arrival.accession_number, arrival.study_date),
            *(arrival.sender, purpose, now, now),
        )
        return study_id, 0, "received"
    study_id, objects, state, earlier_purpose = known[0]
    if purpose == Purpose.REFERENCE and earlier_purpose != Purpose.REFERENCE:
        # Pulling a study again as a prior must not reopen it. Its images are kept from now.
        sql = "UPDATE studies SET in_spool = 1, finished_at = iif(finished_at, ?, NULL) WHERE id = ?"
        ledger.execute(sql, now, study_id)
        return study_id, objects, ""
    if state != State.RECEIVING or purpose != earlier_purpose:
        ledger.execute(
            "UPDATE studies SET state = 'receiving', reason = '', finished_at = NULL, in_spool = 1,"
            " sender = iif(purpose = 'clinical', sender, ?), purpose = ? WHERE id = ?",
            *(arrival.sender, purpose, study_id),
        )
        return study_id, objects, "reopened"
    return study_id, objects, ""


def hold(ledger: Ledger, study_uid: str) -> None:
    """Start a waiting study's quiet period again, since more of it is on the way."""
    ledger.execute(
        "UPDATE studies SET due_at = ?1 + coalesce(quiet_s, due_at - received_at), received_at = ?1,"
        " revision = revision + 1 WHERE uid = ?2 AND state = 'receiving'",
        *(time.time(), study_uid),
    )


@contextmanager
def expecting(ledger: Ledger, study_uid: str, purpose: Purpose) -> Iterator[None]:
    """What arrives of this study meanwhile was asked for, for this purpose."""
    ledger.execute(
        "REPLACE INTO expected VALUES (?, ?, ?)", study_uid, purpose, time.time() + _LONGEST_PULL_S
    )
    try:
        yield
    except BaseException:
        # The archive may go on sending, and the rest must not pass for a study that the clinic sent.
        ledger.execute("UPDATE expected SET until = ? WHERE uid = ?", time.time() + _STRAGGLERS_S, study_uid)
        raise
    ledger.execute("DELETE FROM expected WHERE uid = ? OR until < ?", study_uid, time.time())
