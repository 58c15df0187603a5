"""Pulling many studies from the archive, gently, and in a way that can be stopped and taken up again."""

import shutil
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from engine.errors import InputError
from node.archive import Retriever
from node.ledger import Purpose, StudyRecord
from node.retention import drop_images, is_intact
from node.settings import GIB

Query = tuple[str, dict[str, str]]  # how to name it to the user, and the keys of a C-FIND


def queries_for_days(first: date, last: date) -> list[Query]:
    """One for each day, since archives cut long answers short without saying so."""
    if last < first:
        raise InputError("--to is before --from.")
    days = (first + timedelta(days) for days in range((last - first).days + 1))
    return [(str(day), {"StudyDate": f"{day:%Y%m%d}"}) for day in days]


def queries_for_table(path: Path) -> Iterator[Query]:
    """Each row names a patient, and may narrow that by study UID, accession number or exam date."""
    from engine import cells
    from engine.clinical import clinical_columns
    from engine.tables import Column, read_table

    columns = {name: clinical_columns()[name] for name in ("patient_id", "accession_number", "exam_date")}
    table = read_table(
        path, columns | {"study_uid": Column(cells.IDENTIFIER, aliases=("study_instance_uid",))}
    )
    if table.problems:
        raise InputError(f"{path}, {table.problems[0]} ({len(table.problems)} problems in all).")
    for line, row in table.rows.iterrows():
        known = row.dropna()
        keys = {"PatientID": known["patient_id"]}
        if "study_uid" in known:
            keys["StudyInstanceUID"] = known["study_uid"]
        elif "accession_number" in known:
            keys["AccessionNumber"] = known["accession_number"]
        elif "exam_date" in known:
            keys["StudyDate"] = f"{known['exam_date']:%Y%m%d}"
        yield f"line {line}", keys


class Fetcher:
    """Pulls studies to be assessed or, with `out`, only to be copied there."""

    def __init__(self, retriever: Retriever, out: Path | None) -> None:
        self._retriever, self._out = retriever, out
        self._ledger, self._spool = retriever.intake.ledger, retriever.intake.spool
        self._next_pull_at = 0.0

    def fetch(self, uid: str) -> bool:
        """False if that had been done before."""
        study = self._ledger.study_with_uid(uid)
        if self._out:
            return self._export(uid, study, self._out / self._spool.study(uid).name)
        if study and self._is_whole(study):
            return False
        self._pull(uid, Purpose.BACKFILL)
        return True

    def _is_whole(self, study: StudyRecord) -> bool:
        events = (event.event for event in self._ledger.timeline(study.id))
        return study.purpose == Purpose.CLINICAL or f"pulled as {Purpose.BACKFILL}" in events

    def _export(self, uid: str, study: StudyRecord | None, folder: Path) -> bool:
        if folder.exists():
            return False
        is_pulled = not (study and self._is_whole(study) and is_intact(self._ledger, study))
        if is_pulled or not study:
            study = self._pull(uid, Purpose.REFERENCE)
        draft = folder.with_suffix(".unfinished")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for stored in self._ledger.objects(study.id):
            if stored.has_pixels:
                shutil.copyfile(self._spool.study(uid) / stored.file, draft / stored.file)
        draft.rename(folder)
        if is_pulled:
            drop_images(self._ledger, self._spool, study, "after they were copied out for a cohort")
        return True

    def _pull(self, uid: str, purpose: Purpose) -> StudyRecord:
        time.sleep(max(0, self._next_pull_at - time.monotonic()))
        archive = self._retriever.archive
        if self._spool.free_bytes < archive.keep_free_gib * GIB:
            raise InputError(
                f"Stopped, to keep {archive.keep_free_gib:g} GiB free for the clinic's studies "
                "(`archive.keep_free_gib`). Run this again when there is room."
            )
        self._next_pull_at = time.monotonic() + 60 / archive.studies_per_minute
        return self._retriever.pull(uid, purpose)
