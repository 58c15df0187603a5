"""From a table and a DICOM folder to the breasts that a run trains on."""

from collections import Counter
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import pandas as pd

from engine.errors import InputError
from engine.mri.networks.card import InputKind
from engine.mri.series import may_be_used
from training.archive import match_studies, studies_with
from training.checkpoints import write_work_file
from training.mri.cache import CachedBreast, cache_breasts
from training.mri.cohort import read_cohort
from training.mri.recipe import Recipe
from training.mri.splits import split
from training.progress import console

EXAMS_FOLDER, LEFT_OUT_FILE = "exams", "left_out.txt"
_SHOWN = 10
KIND_SHARE, KIND_BREASTS = 0.1, 100  # a kind of input is learnt when it reaches either


@dataclass(frozen=True)
class Source:
    table: Path
    dicom: Path
    skip_bad_rows: bool = False
    workers: int = 1  # exams prepared at once


def select_breasts(source: Source, recipe: Recipe, work: Path) -> pd.DataFrame:
    """The cohort's rows with their `study`, `part`, `fold` and `cached`. Says which rows cannot serve."""
    cohort = read_cohort(source.table)
    rows = cohort.breasts
    reasons = [(problem.line, problem.message) for problem in cohort.problems]
    if reasons and not source.skip_bad_rows:
        _tell(reasons, work)
        raise InputError(f"{source.table} has bad rows. Mend them, or give --skip-bad-rows.")
    reasons += rows["exclusion"].dropna().items()
    rows = split(rows, recipe)
    for line, path in rows["outline"].dropna().items():
        if not path.is_file():
            raise InputError(f"{source.table}, line {line}: the outline {path} does not exist.")

    rows = rows.join(match_studies(rows, studies_with(source.dicom, may_be_used)))
    reasons += rows["unmatched"].dropna().items()
    rows = rows[rows["study"].notna()]
    twice = _named_twice(rows)
    reasons += [
        (line, "its study or DICOM patient is on another woman's or date's row too")
        for line in rows.index[twice]
    ]

    rows = rows[~twice]
    rows["cached"] = cache_breasts(rows, recipe.grid, work / EXAMS_FOLDER, source.workers)
    usable = rows["cached"].map(lambda cached: isinstance(cached, CachedBreast)).astype(bool)
    reasons += rows.loc[~usable, "cached"].items()
    _tell(reasons, work)
    return rows[usable]


def learnt_kinds(breasts: pd.DataFrame) -> set[InputKind]:
    counts = Counter(cached.kind for cached in breasts["cached"])
    return {kind for kind, count in counts.items() if count >= min(KIND_SHARE * len(breasts), KIND_BREASTS)}


def _named_twice(rows: pd.DataFrame) -> pd.Series:
    """One woman under two IDs could be on both sides of a split."""
    uid, patient = (rows["study"].map(attrgetter(name)) for name in ("uid", "patient_id"))
    same_study = (rows.groupby(uid)[["woman", "exam_date"]].transform("nunique") > 1).any(axis=1)
    same_patient = rows.groupby(patient)["woman"].transform("nunique") > 1
    is_anonymised = same_patient.mean() > 0.5  # some archives give everyone one ID
    return same_study | (same_patient & (not is_anonymised))


def _tell(reasons: list[tuple[int, str]], work: Path) -> None:
    left_out, path = [f"line {line}: {reason}" for line, reason in sorted(reasons)], work / LEFT_OUT_FILE
    write_work_file(path, "".join(f"{line}\n" for line in left_out).encode())
    if left_out:
        console.print(f"Left out ({len(left_out)}, all in {path}):", *left_out[:_SHOWN], sep="\n  ")
