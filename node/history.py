"""The site's clinical table, kept current. A changed row reopens the studies that it bears on."""

from datetime import date
from pathlib import Path

from engine.clinical import ClinicalRow, ClinicalTable
from engine.errors import InputError
from node.jobs import digest
from node.ledger import Ledger, StudyRecord, progress
from node.logs import log


class History:
    def __init__(self, path: Path | None, ledger: Ledger) -> None:
        self._path, self._ledger = path, ledger
        self._seen = self._read = self._stamp()
        self._table = self._load() if path else None
        self._compared_up_to = 0.0  # the studies finished by then agree with the table

    def row_for(self, study: StudyRecord) -> ClinicalRow | None:
        if self._table is None:
            return None
        day = date.fromisoformat(study.study_date) if study.study_date else None
        return self._table.row_for(study.patient_id, study.accession_number, day)

    def step(self) -> None:
        stamp, earlier = self._stamp(), self._seen
        self._seen = stamp
        # A file that is still being written would look as if rows had been taken out.
        if stamp == earlier and stamp != self._read:
            self._read = stamp
            try:
                self._table, self._compared_up_to = self._load(), 0
            except InputError:
                log.error("clinical table unreadable", advice="the last good one stays in use; run `doctor`")
                self._ledger.note(None, "clinical table unreadable", "the last good one stays in use")
        self._reopen_changed()

    def _reopen_changed(self) -> None:
        """A study is also compared when it finishes, as it may have been planned from an older table."""
        finished = self._ledger.select("WHERE in_spool AND finished_at > ?", self._compared_up_to)
        unsent = self._ledger.select("WHERE state = 'delivering' AND ? = 0", self._compared_up_to)
        for study in finished + unsent:
            if study.generation and (row := digest(self.row_for(study))) != study.clinical:
                progress.reopen(self._ledger, study, "her row in the clinical table changed", clinical=row)
        self._compared_up_to = max(
            (study.finished_at or 0 for study in finished), default=self._compared_up_to or 1
        )

    def _stamp(self) -> tuple[int, int] | None:
        status = self._path.stat() if self._path and self._path.exists() else None
        return (status.st_mtime_ns, status.st_size) if status else None

    def _load(self) -> ClinicalTable:
        assert self._path is not None
        table = ClinicalTable.read(self._path)
        if table.problems:  # their messages quote cells
            log.warning(
                "clinical table has bad rows", lines=[problem.line for problem in table.problems[:20]]
            )
        return table
