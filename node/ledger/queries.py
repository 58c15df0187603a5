"""Questions to the ledger. None of them reads more rows than it answers with, or than are in hand."""

import json
import time
from typing import Any

from node.ledger.database import Database
from node.ledger.records import Backlog, Event, Result, ShadowScore, State, StoredObject, StudyRecord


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
        found = []
        for row in self.execute("SELECT * FROM results WHERE study = ? ORDER BY generation", study_id):
            fields = dict(row) | {key: json.loads(row[key]) for key in ("assessment", "files", "used")}
            del fields["study"]
            found.append(Result(**fields))
        return found

    def result(self, study_id: int) -> Result | None:
        """The current generation."""
        return next(reversed(self.results(study_id)), None)

    def backlogs(self) -> list[Backlog]:
        found = []
        for row in self.execute("SELECT * FROM destinations"):
            sql = "SELECT count(DISTINCT study), count(*) FROM deliveries WHERE destination = ? AND due_at NOT NULL"
            [(studies, objects)] = self.execute(sql, row["name"])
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

    def shadow_scores(self) -> list[ShadowScore]:
        """Every score that went into no report. They outlive the images."""
        rows = self.execute(
            "SELECT patient_id, accession_number, uid AS study_uid, bundle_version, side, sources, name, value"
            " FROM shadow_scores JOIN studies ON id = study"
        )
        return [ShadowScore(**dict(row) | {"sources": tuple(json.loads(row["sources"]))}) for row in rows]
