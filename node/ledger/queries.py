"""Questions to the ledger. None of them reads more rows than it answers with, or than are in hand."""

import json
import time
from collections.abc import Iterator
from typing import Any

from node.ledger.database import Database
from node.ledger.records import Backlog, Event, Result, State, StoredObject, StudyRecord


class Ledger(Database):
    def select(self, clause: str, *values: Any) -> list[StudyRecord]:
        return [StudyRecord(**row) for row in self.execute(f"SELECT * FROM studies {clause}", *values)]

    def counts(self) -> dict[State, int]:
        found = {row["state"]: row["studies"] for row in self.execute("SELECT * FROM counts")}
        return {state: found.get(state, 0) for state in State}

    def newest(
        self, state: str | None = None, before: int | None = None, limit: int = 50
    ) -> list[StudyRecord]:
        """One page, newest first. The next page is `before` the last one's id."""
        where, values = ("state = ? AND", [state]) if state else ("", [])
        return self.select(f"WHERE {where} id < ? ORDER BY id DESC LIMIT ?", *values, before or 2**62, limit)

    def search(self, text: str, limit: int = 50) -> list[StudyRecord]:
        """The studies with exactly this accession number or study UID."""
        return self.select("WHERE accession_number = ? OR uid = ? LIMIT ?", text or None, text, limit)

    def study(self, study_id: int) -> StudyRecord | None:
        return next(iter(self.select("WHERE id = ?", study_id)), None)

    def study_with_uid(self, uid: str) -> StudyRecord | None:
        return next(iter(self.select("WHERE uid = ?", uid)), None)

    def studies_of(self, patient_id: str) -> list[StudyRecord]:
        """Every study that ever carried this patient ID."""
        return self.select("WHERE id IN (SELECT study FROM patients WHERE patient_id = ?)", patient_id)

    def objects(self, study_id: int) -> list[StoredObject]:
        """What the spool holds of a study, in the order of their UIDs."""
        sql = "SELECT sop_instance_uid, file, sha256, has_pixels FROM objects WHERE study = ? ORDER BY 1"
        return [StoredObject(**row) for row in self.execute(sql, study_id)]

    def timeline(self, study_id: int | None, limit: int = 200) -> list[Event]:
        """A study's latest events, oldest first; for None, the node's own."""
        sql = "SELECT at, event, detail FROM events WHERE study IS ? ORDER BY id DESC LIMIT ?"
        return [Event(**row) for row in reversed(self.execute(sql, study_id, limit))]

    def results(self, study_id: int) -> list[Result]:
        """Every generation, oldest first."""
        sql = (
            "SELECT generation, created_at, assessment, basis, content"
            " FROM results WHERE study = ? ORDER BY generation"
        )
        rows = self.execute(sql, study_id)
        return [Result(**dict(row) | {"assessment": json.loads(row["assessment"])}) for row in rows]

    def result(self, study_id: int) -> Result | None:
        """The current generation."""
        return next(reversed(self.results(study_id)), None)

    def backlogs(self) -> list[Backlog]:
        found = []
        for row in self.execute("SELECT * FROM destinations"):
            [(studies, objects)] = self.execute(
                "SELECT count(DISTINCT study), count(*) FROM deliveries"
                " WHERE destination = ? AND due_at IS NOT NULL",
                row["name"],
            )
            found.append(
                Backlog(
                    destination=row["name"],
                    studies=studies,
                    objects=objects,
                    delivered=row["delivered"],
                    last_delivery_at=row["last_delivery_at"],
                    last_error=row["last_error"] if objects else "",
                    next_attempt_at=row["due_at"] if row["due_at"] > time.time() else None,
                )
            )
        return found

    def assessed(self) -> Iterator[tuple[StudyRecord, Result]]:
        """Each study's current result, with its scores in shadow. They outlive the images."""
        last = 0
        while page := self.select("WHERE id > ? AND generation ORDER BY id LIMIT 1000", last):
            yield from ((study, result) for study in page if (result := self.result(study.id)))
            last = page[-1].id
