"""Each destination's queue of result files, and its back-off."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from node.ledger.queries import Ledger
from node.ledger.records import Result, State, StudyRecord
from node.peers import Destination

# The pause doubles from one second. A destination that is down is tried more often than one object
# that it turns away, since those can be many.
_LONGEST_OUTAGE_PAUSE_S = 60
_LONGEST_OBJECT_PAUSE_S = 3600
_ROUTING = {"name", "address", "kinds", "senders", "research"}


@dataclass(frozen=True, kw_only=True)
class Parcel:
    """One file for one destination."""

    id: int
    study: int
    destination: str
    path: str  # relative to the spool
    failures: int


def route(ledger: Ledger, study: StudyRecord, result: Result, destinations: Sequence[Destination]) -> None:
    """Queue each file for the destinations that take it, and for none that does not. Inside a transaction."""
    for destination in destinations:
        for file in result.files:
            key = (study.id, destination.name, file["path"])
            if destination.takes(file["kind"], study.sender, result.assessment["research"]):
                sql = (
                    "INSERT OR IGNORE INTO deliveries (study, destination, path, due_at) VALUES (?, ?, ?, ?)"
                )
                ledger.execute(sql, *key, time.time())
            else:
                sql = "DELETE FROM deliveries WHERE study = ? AND destination = ? AND path = ? AND due_at"
                ledger.execute(sql, *key)
    settle(ledger, study.id)


def resume(ledger: Ledger, destinations: Sequence[Destination]) -> None:
    """Route what is undelivered by today's settings. What waits for a destination that is gone stays."""
    with ledger.transaction():
        ledger.execute("UPDATE destinations SET routing = NULL")
        for destination in destinations:
            ledger.execute(
                "INSERT INTO destinations (name, routing) VALUES (?1, ?2)"
                " ON CONFLICT DO UPDATE SET routing = ?2",
                *(destination.name, destination.model_dump_json(include=_ROUTING)),
            )
        for study in ledger.select("WHERE id IN (SELECT study FROM deliveries WHERE due_at IS NOT NULL)"):
            if result := ledger.result(study.id):
                route(ledger, study, result, destinations)
        hurry(ledger)


def hurry(ledger: Ledger) -> None:
    """End every back-off."""
    ledger.execute("UPDATE destinations SET failures = 0, due_at = 0")
    ledger.execute("UPDATE deliveries SET failures = 0, due_at = ?1 WHERE due_at > ?1", time.time())


def send_again(ledger: Ledger, study: StudyRecord) -> bool:
    """Queue a finished study's current files once more, for the destinations that take them today."""
    with ledger.transaction():
        result = ledger.result(study.id)
        sql = "UPDATE studies SET state = 'delivering' WHERE id = ? AND state = ? RETURNING id"
        if not (result and ledger.execute(sql, study.id, result.state)):
            return False
        ledger.execute("DELETE FROM deliveries WHERE study = ?", study.id)
        rows = ledger.execute("SELECT routing FROM destinations WHERE routing IS NOT NULL")
        route(ledger, study, result, [Destination.model_validate_json(routing) for (routing,) in rows])
        if not ledger.execute("SELECT 1 FROM deliveries WHERE study = ?", study.id):
            return False
        ledger.note(study.id, "sending again", "by request")
        return True


def forget(ledger: Ledger, destination: str) -> int:
    """Give up what waits for a destination. Returns the number of studies."""
    with ledger.transaction():
        sql = "DELETE FROM deliveries WHERE destination = ? AND due_at IS NOT NULL RETURNING study"
        studies = {row["study"] for row in ledger.execute(sql, destination)}
        ledger.execute("DELETE FROM destinations WHERE name = ? AND routing IS NULL", destination)
        for study_id in studies:
            ledger.note(study_id, "given up", f"delivery to {destination}, by request")
            settle(ledger, study_id)
    return len(studies)


def waiting(ledger: Ledger, destination: str, limit: int) -> list[Parcel]:
    """What is due. A reopened study's results are held until it is known whether they still stand."""
    if ledger.execute("SELECT 1 FROM destinations WHERE name = ? AND due_at > ?", destination, time.time()):
        return []
    rows = ledger.execute(
        "SELECT d.id, study, destination, path, d.failures"
        " FROM deliveries d CROSS JOIN studies s ON s.id = study"
        " WHERE destination = ? AND d.due_at <= ? AND state = 'delivering' ORDER BY d.due_at LIMIT ?",
        *(destination, time.time(), limit),
    )
    return [Parcel(**row) for row in rows]


def is_wanted(ledger: Ledger, parcel: Parcel) -> bool:
    sql = "SELECT 1 FROM deliveries d JOIN studies s ON s.id = study WHERE d.id = ? AND state = 'delivering'"
    return bool(ledger.execute(sql, parcel.id))


def delivered(ledger: Ledger, parcel: Parcel, warning: str) -> bool:
    """Returns whether the destination now has all of that study."""
    with ledger.transaction():
        ledger.execute(
            "INSERT INTO destinations (name, delivered, last_delivery_at) VALUES (?1, 1, ?2) ON CONFLICT"
            " DO UPDATE SET delivered = delivered + 1, last_delivery_at = ?2, failures = 0, due_at = 0",
            *(parcel.destination, time.time()),
        )
        if not ledger.execute("UPDATE deliveries SET due_at = NULL WHERE id = ? RETURNING id", parcel.id):
            return False
        if warning:
            ledger.note(parcel.study, "warning", f"{parcel.destination} {warning}")
        sql = "SELECT count(*), count(due_at) FROM deliveries WHERE study = ? AND destination = ?"
        [(files, left)] = ledger.execute(sql, parcel.study, parcel.destination)
        if not left:
            ledger.note(parcel.study, "delivered", f"{files} to {parcel.destination}")
            settle(ledger, parcel.study)
        return not left


def turned_away(ledger: Ledger, parcel: Parcel, error: str) -> None:
    """The destination answers, but did not take this file. Other files go on."""
    pause_s = min(2 ** min(parcel.failures, 20), _LONGEST_OBJECT_PAUSE_S)
    with ledger.transaction():
        _postpone(ledger, parcel, error, time.time() + pause_s, parcel.failures + 1)


def unreachable(ledger: Ledger, parcel: Parcel, error: str) -> None:
    """The whole destination pauses. The file goes to the back, in case it is what makes the peer hang up."""
    with ledger.transaction():
        ledger.execute(
            "UPDATE destinations SET due_at = ? + min(1 << min(failures, 20), ?), failures = failures + 1"
            " WHERE name = ?",
            *(time.time(), _LONGEST_OUTAGE_PAUSE_S, parcel.destination),
        )
        _postpone(ledger, parcel, error, time.time(), parcel.failures)


def _postpone(ledger: Ledger, parcel: Parcel, error: str, due_at: float, failures: int) -> None:
    key = (parcel.study, parcel.destination, error)
    known = ledger.execute("SELECT 1 FROM deliveries WHERE study = ? AND destination = ? AND error = ?", *key)
    ledger.execute("UPDATE destinations SET last_error = ? WHERE name = ?", error, parcel.destination)
    sql = "UPDATE deliveries SET due_at = ?, failures = ?, error = ? WHERE id = ? AND due_at RETURNING id"
    if ledger.execute(sql, due_at, failures, error, parcel.id) and not known:
        ledger.note(parcel.study, "not delivered", f"{parcel.destination} {error}")
        settle(ledger, parcel.study)


def settle(ledger: Ledger, study_id: int) -> None:
    """Say what a delivering study waits for, or finish it."""
    rows = ledger.execute(
        "SELECT destination, error, due_at FROM deliveries WHERE study = ? ORDER BY error", study_id
    )
    sql = "UPDATE studies SET state = ?, reason = ?, finished_at = ? WHERE id = ? AND state = 'delivering'"
    if errors := {row["destination"]: row["error"] for row in rows if row["due_at"]}:
        waits = (f"{name} {error}." if error else f"Waiting for {name}." for name, error in errors.items())
        ledger.execute(sql, State.DELIVERING, " ".join(waits), None, study_id)
    elif result := ledger.result(study_id):
        remarks = (result.assessment["reason"], None if rows else "No destination takes its results.")
        ledger.execute(sql, result.state, " ".join(filter(None, remarks)), time.time(), study_id)
