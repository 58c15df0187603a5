"""Finding the DICOM study of each row of a table. Only paths and a few identifiers are kept in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pydicom import Dataset

from engine.cells import plain_id
from engine.study import Instance, StoredStudy, index_studies, walk
from training.progress import console, track


def studies_with(folder: Path, wanted: Callable[[Dataset], bool] = lambda _: True) -> list[StoredStudy]:
    """The studies under a folder that have a wanted header, which is also the one that identifies them."""
    with console.status("Listing files"):
        files = list(walk([folder]))
    found = []
    for study in track(index_studies(track(files, "Finding studies")).studies.values(), "Reading headers"):
        header = next(filter(wanted, (Instance.read(path).header for path in study.paths)), None)
        if header is not None:
            found.append(StoredStudy.of(header, study.paths))
    return found


def match_studies(rows: pd.DataFrame, studies: Sequence[StoredStudy]) -> pd.DataFrame:
    """For each row, its `study` (a `StoredStudy`), or else why it is `unmatched`. Rows may share a study.

    A row is matched by the first that it has of `study_uid`, `accession_number`, and `patient_id` with
    `exam_date`. The table may use pseudonyms; but where most IDs are the headers', all of them must be.
    """
    by_key: dict[tuple[str, object], list[StoredStudy]] = defaultdict(list)
    for study in studies:
        by_key["uid", study.uid].append(study)
        by_key["accession", plain_id(study.accession_number)].append(study)
        by_key[plain_id(study.patient_id), study.date].append(study)

    named = rows.reindex(columns=["patient_id", "study_uid", "accession_number", "exam_date"])
    candidates = [by_key.get(_key(*row), []) for row in named.itertuples(index=False, name=None)]
    hers = list(map(_of_woman, candidates, named["patient_id"]))
    shares_ids = 2 * sum(map(bool, hers)) > sum(map(bool, candidates))
    matches = [
        _choose(found, own if own or shares_ids else found)
        for found, own in zip(candidates, hers, strict=True)
    ]
    return pd.DataFrame(matches, index=rows.index, columns=["study", "unmatched"], dtype=object)


def _key(patient_id: str, study_uid: Any, accession_number: Any, exam_date: Any) -> tuple[str, object]:
    if pd.notna(study_uid):
        return "uid", study_uid
    if pd.notna(accession_number):
        return "accession", plain_id(accession_number)
    return plain_id(patient_id), exam_date.date() if pd.notna(exam_date) else pd.NaT


def _of_woman(studies: Iterable[StoredStudy], patient_id: str) -> list[StoredStudy]:
    return [study for study in studies if plain_id(study.patient_id) == plain_id(patient_id)]


def _choose(found: list[StoredStudy], hers: list[StoredStudy]) -> tuple[StoredStudy | None, str | None]:
    if len(hers) == 1:
        return hers[0], None
    if hers:
        return None, "several studies in the folder fit"
    return None, "the study is another patient's" if found else "no study in the folder"
