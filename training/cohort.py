"""A screening registry's table, with a row for each exam, and each exam's outcome (Lauritzen et al., 3.1)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import numpy as np
import pandas as pd

from engine import cells
from engine.clinical import clinical_columns
from engine.errors import InputError
from engine.tables import Column, Problem, Table, plain_ids, problems_in, read_table

DAYS_PER_YEAR = 365.25
AGE_RANGE_YEARS = (15, 110)


class Outcome(StrEnum):
    HEALTHY = "healthy"
    SCREEN_DETECTED = "screen_detected"  # recalled, and diagnosed within 6 months
    INTERVAL = "interval"  # any other diagnosis in under 24 months
    LONG_TERM = "long_term"


_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
_SIDES |= dict.fromkeys(("both", "bilateral", "b"), "both")
_CLIPS = dict.fromkeys(("no", "none", "n", "false", "f", "0"), "no") | _SIDES
_CLIPS |= dict.fromkeys(("yes", "y", "true", "t", "1"), "yes")
# A diagnosis on an unknown date is a fault: read as no diagnosis, it would make her healthy.
_DIAGNOSIS_DATE = replace(cells.DATE, unknown=cells.DATE.unknown - {"unknown", "?"})
_CLINICAL = clinical_columns()

COLUMNS = {name: _CLINICAL[name] for name in ("patient_id", "accession_number", "earlier_cancer")} | {
    "study_uid": Column(cells.IDENTIFIER, aliases=("study_instance_uid",)),
    "exam_date": replace(_CLINICAL["exam_date"], required=True),
    "age": Column(cells.number(*AGE_RANGE_YEARS), aliases=("age_years",)),
    "birth_date": Column(cells.DATE, aliases=("date_of_birth", "dob")),
    "recalled": Column(cells.YES_NO, aliases=("recall",)),
    "diagnosis_date": Column(_DIAGNOSIS_DATE),
    "diagnosis_side": Column(cells.choice(_SIDES)),
    "follow_up_end": Column(cells.DATE, aliases=("end_of_follow_up",)),
    "clips": Column(cells.choice(_CLIPS)),
    "artefacts": Column(cells.YES_NO, aliases=("artifacts", "artefact", "artifact")),
    "weight": Column(cells.number(0), aliases=("sampling_weight",)),
}


@dataclass(frozen=True, eq=False)
class Cohort:
    """`exams` has the good rows, indexed by line, with the table's columns and these:

    woman                    from `woman_of`
    age                      completed years at the exam
    outcome                  an `Outcome`, by her first diagnosis on any of her rows
    follow_up_years          from the exam to that diagnosis, or else to the end of follow-up
    clips                    in either breast; NA when unknown
    clips_left, clips_right  both true when the table gives clips and no side
    weight                   1 where the table has no such column
    exclusion                why this exam can serve neither training nor testing; NA for most
    """

    exams: pd.DataFrame
    problems: tuple[Problem, ...]
    present: frozenset[str]  # the columns that the file has

    @property
    def bad_rows(self) -> int:
        return len({problem.line for problem in self.problems})


def read_cohort(table: Path, other_columns: Mapping[str, Column] | None = None) -> Cohort:
    """Read the table, and any other columns asked for, such as scores. Bad rows are listed and left out."""
    read = read_table(table, {**(other_columns or {}), **COLUMNS})
    for names in (("age", "birth_date"), ("diagnosis_date",), ("follow_up_end",)):
        if read.present.isdisjoint(names):
            raise InputError(f"{table} has no column {' or '.join(names)}.")
    rows = with_woman_and_weight(read)
    number = pd.Series(pd.factorize(rows["woman"])[0], rows.index)  # quicker to group by than text
    rows, problems, doubtful_women = without_faults(read, rows, _faults(rows, number))
    exams = _with_outcomes(rows, number[rows.index])
    exams["exclusion"] = first_reason(
        {
            # The bad row may be the one that holds her diagnosis.
            "another of her rows is bad": exams["woman"].isin(doubtful_women),
            "earlier breast cancer": exams["earlier_cancer"].fillna(False),
            "a later row tells of a cancer with no date": exams.pop("undated_cancer"),
            "visible artefacts": exams["artefacts"].fillna(False),
        }
    )
    return Cohort(exams, problems, read.present)


def with_woman_and_weight(table: Table) -> pd.DataFrame:
    rows = table.rows
    return rows.assign(woman=woman_of(rows), weight=rows["weight"] if "weight" in table.present else 1.0)


def woman_of(rows: pd.DataFrame) -> pd.Series:
    return plain_ids(rows["patient_id"])


def without_faults(
    table: Table, rows: pd.DataFrame, faults: Mapping[str, pd.Series]
) -> tuple[pd.DataFrame, tuple[Problem, ...], set[str]]:
    """The rows that have no fault, all of the table's problems, and the women who have a bad row."""
    good = ~np.any(list(faults.values()), axis=0)
    problems = tuple(sorted([*table.problems, *problems_in(faults)]))
    return rows[good], problems, {*woman_of(table.bad_rows), *rows.loc[~good, "woman"]}


def first_reason(reasons: Mapping[str, pd.Series]) -> pd.Series:
    """For each row, the first of the reasons that holds for it, or NA. The categories keep their order."""
    holds = pd.DataFrame(reasons, dtype=bool)
    codes = np.where(holds.any(axis=1), holds.to_numpy().argmax(axis=1), -1)
    return pd.Series(pd.Categorical.from_codes(codes, list(reasons)), holds.index)


def _faults(rows: pd.DataFrame, woman: pd.Series) -> dict[str, pd.Series]:
    exam, diagnosis, end = rows["exam_date"], rows["diagnosis_date"], rows["follow_up_end"]
    age_by_birth = _age_by_birth(rows)
    first_diagnosis = diagnosis.groupby(woman).transform("min")
    exam_keys = rows[["exam_date", "accession_number", "study_uid"]].assign(woman=woman)
    return {
        "it has neither age nor birth_date": rows["age"].isna() & age_by_birth.isna(),
        "birth_date gives an age outside {} to {}".format(*AGE_RANGE_YEARS): (
            age_by_birth.notna() & ~age_by_birth.between(*AGE_RANGE_YEARS)
        ),
        "age and birth_date disagree": (rows["age"] - age_by_birth).abs() >= 2,
        "it has neither diagnosis_date nor follow_up_end": first_diagnosis.isna() & end.isna(),
        "follow_up_end is before exam_date": end < exam,
        "diagnosis_date is after follow_up_end": diagnosis > end,
        "it has a diagnosis_side but no diagnosis_date": diagnosis.isna() & rows["diagnosis_side"].notna(),
        "recalled is needed, since the diagnosis came within 6 months": (
            rows["recalled"].isna() & first_diagnosis.between(exam, exam + pd.DateOffset(months=6))
        ),
        "weight is missing or 0": ~(rows["weight"] > 0),
        "the same exam is on another line too": (
            exam_keys.duplicated(keep=False)
            | (rows["study_uid"].notna() & rows["study_uid"].duplicated(keep=False))
        ),
    }


def _age_by_birth(rows: pd.DataFrame) -> pd.Series:
    born, seen = rows["birth_date"].dt, rows["exam_date"].dt
    before_birthday = seen.month * 100 + seen.day < born.month * 100 + born.day
    return seen.year - born.year - before_birthday


def _with_outcomes(rows: pd.DataFrame, woman: pd.Series) -> pd.DataFrame:
    exam = rows["exam_date"]
    diagnosis = rows["diagnosis_date"].groupby(woman).transform("min")
    # Either breast that is diagnosed on any of her rows is unfit for training.
    sided = (rows["diagnosis_side"].notna() & (rows["diagnosis_date"] == diagnosis)).groupby(woman)
    left, right = (
        rows["diagnosis_side"].isin([side, "both"]).groupby(woman).transform("any") & sided.transform("any")
        for side in ("left", "right")
    )
    # Once on record, an earlier cancer holds for her later exams too.
    on_record_since = exam.where(rows["earlier_cancer"].fillna(False)).groupby(woman).transform("min")
    outcome = first_reason(
        {
            Outcome.HEALTHY: diagnosis.isna(),
            Outcome.SCREEN_DETECTED: (
                rows["recalled"].fillna(False) & (diagnosis <= exam + pd.DateOffset(months=6))
            ),
            Outcome.INTERVAL: diagnosis < exam + pd.DateOffset(months=24),
            Outcome.LONG_TERM: diagnosis.notna(),
        }
    )
    return rows.assign(
        age=np.floor(_age_by_birth(rows).fillna(rows["age"])).astype(int),
        diagnosis_date=diagnosis,
        diagnosis_side=first_reason({"both": left & right, "left": left, "right": right}),
        outcome=outcome,
        follow_up_years=(diagnosis.fillna(rows["follow_up_end"]) - exam).dt.days / DAYS_PER_YEAR,
        earlier_cancer=rows["earlier_cancer"].mask((diagnosis < exam) | (on_record_since <= exam), True),
        undated_cancer=on_record_since.notna() & ~(diagnosis <= on_record_since),
        clips=(rows["clips"] != "no").astype("boolean").mask(rows["clips"].isna()),
        clips_left=rows["clips"].isin(["left", "both", "yes"]),
        clips_right=rows["clips"].isin(["right", "both", "yes"]),
    )
