"""A study's way through its states. Each step holds only if nothing has arrived since the study was read."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

from node.ledger import outbox
from node.ledger.queries import Ledger
from node.ledger.records import Result, State, StudyRecord
from node.peers import Destination


def due(ledger: Ledger, queue: str, limit: int) -> list[StudyRecord]:
    clause = "WHERE state = 'receiving' AND queue = ? AND due_at <= ? ORDER BY due_at LIMIT ?"
    return ledger.select(f"INDEXED BY studies_receiving {clause}", queue, time.time(), limit)


def forget_quiet_periods(ledger: Ledger, settle_s: float) -> None:
    """Have the waiting studies triaged again, by settings that may have changed."""
    sql = "UPDATE studies SET quiet_s = NULL, due_at = received_at + ? WHERE state = 'receiving'"
    ledger.execute(sql, settle_s)


def next_queued(ledger: Ledger, queue: str, limit: int) -> list[StudyRecord]:
    """Clinical work before backfill, and the oldest first."""
    clause = "WHERE state = 'queued' AND queue = ? ORDER BY purpose DESC, id LIMIT ?"
    return ledger.select(f"INDEXED BY studies_queued {clause}", queue, limit)


def assessing(ledger: Ledger, queue: str) -> list[StudyRecord]:
    return ledger.select("WHERE state = 'assessing' AND queue = ? ORDER BY purpose DESC, id", queue)


def store_hashes(ledger: Ledger, study_id: int, hashes: Mapping[tuple[str, str], str]) -> None:
    """`hashes` is by SOP instance UID and file."""
    sql = "UPDATE objects SET sha256 = ? WHERE study = ? AND sop_instance_uid = ? AND file = ?"
    with ledger.transaction():
        for (uid, file), sha256 in hashes.items():
            ledger.execute(sql, sha256, study_id, uid, file)


def move(ledger: Ledger, study: StudyRecord, event: str = "", detail: str = "", **changes: Any) -> bool:
    with ledger.transaction():
        return _move(ledger, study, event, detail, changes)


def close(ledger: Ledger, study: StudyRecord, state: State, reason: str) -> None:
    """End a study for which there is nothing to send. Earlier results that have not left no longer stand."""
    changes = {"state": state, "reason": reason, "job": None, "finished_at": time.time()}
    with ledger.transaction():
        if _move(ledger, study, state, reason, changes):
            ledger.execute("DELETE FROM deliveries WHERE study = ? AND due_at IS NOT NULL", study.id)


def accept(
    ledger: Ledger, study: StudyRecord, result: Result, destinations: Sequence[Destination], **changes: Any
) -> bool:
    """Make this the current generation and queue its files. What is unsent of an earlier one stays unsent."""
    changes |= {"state": State.DELIVERING, "generation": result.generation, "job": None, "failures": 0}
    detail = f"generation {result.generation}. {result.assessment['reason'] or ''}".rstrip(". ")
    with ledger.transaction():
        if not _move(ledger, study, result.state, detail, changes):
            return False
        ledger.execute(
            "INSERT INTO results VALUES (?, ?, ?, ?, ?, ?)",
            *(study.id, result.generation, result.created_at, json.dumps(result.assessment)),
            *(result.basis, result.content),
        )
        ledger.execute("DELETE FROM deliveries WHERE study = ?", study.id)
        outbox.route(ledger, study, result, destinations)
        return True


def keep_result(
    ledger: Ledger, study: StudyRecord, why: str, shadow: list | None = None, **changes: Any
) -> None:
    """Go back to the current generation. Newer scores in shadow replace its own, as no report holds them."""
    changes |= {"state": State.DELIVERING, "job": None, "failures": 0}
    with ledger.transaction():
        if _move(ledger, study, "unchanged", why, changes):
            if shadow:
                ledger.execute(
                    "UPDATE results SET assessment = json_set(assessment, '$.shadow', json(?))"
                    " WHERE study = ? AND generation = ?",
                    *(json.dumps(shadow), study.id, study.generation),
                )
            outbox.settle(ledger, study.id)


def reopen(ledger: Ledger, study: StudyRecord, why: str, **changes: Any) -> bool:
    changes |= {"state": State.QUEUED, "reason": "", "finished_at": None, "revision": study.revision + 1}
    return move(ledger, study, "reopened", why, job=None, failures=0, **changes)


def renew(ledger: Ledger, study: StudyRecord, why: str) -> None:
    """Assess it again, and make a new generation even if that says the same."""
    ledger.execute("UPDATE results SET basis = '' WHERE study = ?", study.id)
    reopen(ledger, study, why, inputs="")


def _move(ledger: Ledger, study: StudyRecord, event: str, detail: str, changes: dict[str, Any]) -> bool:
    columns = ", ".join(f"{column} = ?" for column in changes)
    sql = f"UPDATE studies SET {columns} WHERE id = ? AND revision = ? AND state = ? RETURNING id"
    moved = bool(ledger.execute(sql, *changes.values(), study.id, study.revision, study.state))
    if moved and event:
        ledger.note(study.id, event, detail)
    return moved
