"""The MRI cohort's table, with a row for each breast and exam, and each row's two labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from engine import cells
from engine.clinical import SIDE, ClinicalRow, clinical_columns
from engine.errors import InputError
from engine.tables import Column, Problem, read_table
from training import cohort as registry

WORK_UP = pd.DateOffset(months=3)  # a biopsy this soon after an exam is that exam's
NEXT_SCREEN = pd.DateOffset(months=15)
CANCER_FREE = pd.DateOffset(years=2)

_BIOPSY = cells.choice(
    dict.fromkeys(("malignant", "cancer", "positive"), "malignant")
    | dict.fromkeys(("benign", "negative"), "benign")
    | dict.fromkeys(("none", "not done", "no biopsy"), None)
)
_CLINICAL = clinical_columns()
_OF_REGISTRY = ("patient_id", "accession_number", "study_uid", "exam_date", "age", "follow_up_end", "weight")
COLUMNS = (
    {name: registry.COLUMNS[name] for name in _OF_REGISTRY}
    | {name: _CLINICAL[name] for name in ("birads", "relatives_with_cancer", "hispanic", "race", "implant")}
    | {
        "side": Column(SIDE, required=True, aliases=("laterality", "breast")),
        # A biopsy whose result is unknown is a fault: read as no biopsy, it could make a cancer benign.
        "biopsy_result": Column(replace(_BIOPSY, unknown=_BIOPSY.unknown - {"unknown", "?"})),
        "biopsy_date": Column(cells.DATE),
        "outline": Column(replace(cells.TEXT, unknown=cells.DATE.unknown), aliases=("outline_file",)),
    }
)


@dataclass(frozen=True, eq=False)
class MriCohort:
    """`breasts` has the good rows, indexed by line, with the table's columns and these:

    woman           from `training.cohort.woman_of`
    diagnosis       1: malignant at this exam. 0: no cancer for 2 years. NaN: neither is known.
    risk            1 or 0 by the outcome of the next exam within 15 months; NaN unless read as BI-RADS 1–3
    next_line       the line of this breast's next exam within 15 months; NA without one
    outline         the tumour's outline as a Path; NA without one, or when the finding proved benign
    weight          1 where the table has no such column
    exclusion       why this row has no labels and no outline; NA for most
    """

    breasts: pd.DataFrame
    problems: tuple[Problem, ...]
    present: frozenset[str]  # the columns that the file has


def read_cohort(table: Path, other_columns: Mapping[str, Column] | None = None) -> MriCohort:
    """Read the table, and any other columns asked for, such as scores. Bad rows are listed and left out."""
    read = read_table(table, {**(other_columns or {}), **COLUMNS})
    if missing := [name for name in ("birads", "biopsy_result", "biopsy_date") if name not in read.present]:
        raise InputError(f"{table} has no column {', '.join(missing)}.")
    rows = registry.with_woman_and_weight(read)
    rows["breast"] = rows.groupby(["woman", "side"], sort=False).ngroup()
    rows, problems, doubtful_women = registry.without_faults(read, rows, _faults(rows))
    breasts = _with_labels(rows)
    benign = (breasts["biopsy_result"] == "benign") | (breasts["diagnosis"] == 0)
    outlined = breasts["outline"].notna() & ~benign
    paths = [table.parent / name.replace("\\", "/") for name in breasts.loc[outlined, "outline"]]
    breasts["outline"] = pd.Series(paths, breasts.index[outlined], object)
    breasts["exclusion"] = registry.first_reason(
        {
            # The bad row may be the one that holds her cancer.
            "another of her rows is bad": breasts["woman"].isin(doubtful_women),
            "implant": breasts["implant"].fillna(False),
        }
    )
    breasts.loc[breasts["exclusion"].notna(), ["diagnosis", "risk", "outline"]] = np.nan
    return MriCohort(breasts.drop(columns="breast"), problems, read.present)


def clinical_row(row: Any) -> ClinicalRow:
    """The demographics on one row of `MriCohort.breasts`, as the networks take them."""
    known = {name: getattr(row, name) for name in ("relatives_with_cancer", "hispanic", "race")}
    return ClinicalRow(**{name: value for name, value in known.items() if pd.notna(value)})


def _faults(rows: pd.DataFrame) -> dict[str, pd.Series]:
    has_result, has_date = rows["biopsy_result"].notna(), rows["biopsy_date"].notna()
    return {
        "it has a biopsy_result but no biopsy_date": has_result & ~has_date,
        "it has a biopsy_date but no biopsy_result": has_date & ~has_result,
        "follow_up_end is before exam_date": rows["follow_up_end"] < rows["exam_date"],
        "weight is missing or 0": ~(rows["weight"] > 0),
        "the same breast and exam are on another line too": (
            rows.duplicated(["breast", "exam_date"], keep=False)
            | (rows["study_uid"].notna() & rows.duplicated(["study_uid", "side"], keep=False))
        ),
    }


def _with_labels(rows: pd.DataFrame) -> pd.DataFrame:
    exam, birads = rows["exam_date"], rows["birads"].astype(float)
    biopsied = rows["biopsy_date"].where(rows["biopsy_result"] == "malignant")
    # BI-RADS 6 is a cancer proven by then, whether or not its biopsy is in the table.
    cancer = _nearest_date(rows, pd.concat([biopsied, exam.where(birads == 6)]))
    known = (birads == 6) | (biopsied < exam) | (_nearest_date(rows, biopsied, "backward") + WORK_UP >= exam)
    malignant = (cancer <= exam + WORK_UP) | ((birads >= 4) & biopsied.notna())
    cleared = ~malignant & ~known & (birads.between(1, 3) | (rows["biopsy_result"] == "benign"))

    last_clear = exam.where(cleared).groupby(rows["breast"]).transform("max")
    last_news = pd.concat(
        [exam, last_clear, rows["follow_up_end"].groupby(rows["woman"]).transform("max")], axis=1
    )
    free_until = cancer.fillna(last_news.max(axis=1))
    benign = free_until >= exam + CANCER_FREE
    diagnosis = pd.Series(
        np.select([known | (birads == 0), malignant, benign], [np.nan, 1, 0], np.nan), rows.index
    )

    by_date = rows.assign(line=rows.index, malignant=malignant, cleared=cleared).sort_values("exam_date")
    following = (
        by_date.groupby("breast")[["line", "exam_date", "malignant", "cleared"]].shift(-1).loc[rows.index]
    )
    in_time = following["exam_date"] <= exam + NEXT_SCREEN
    next_clear = in_time & following["cleared"].eq(True)
    cleared_first = next_clear & (following["exam_date"] < cancer)
    # A cancer that is found between two screens counts too, as in the paper.
    develops = (in_time & following["malignant"].eq(True)) | ((cancer <= exam + NEXT_SCREEN) & ~cleared_first)
    risk = np.select([known | ~birads.between(1, 3), develops, next_clear], [np.nan, 1, 0], np.nan)
    return rows.assign(
        diagnosis=diagnosis,
        risk=risk,
        next_line=following["line"].where(in_time).astype("Int64"),
    )


def _nearest_date(rows: pd.DataFrame, dates: pd.Series, direction: str = "forward") -> pd.Series:
    """For each row, the nearest of its breast's dates: on or after the exam, or (backward) before it."""
    dates = dates.dropna()
    events = pd.DataFrame({"breast": rows["breast"][dates.index].to_numpy(), "date": dates.to_numpy()})
    exams = rows[["breast", "exam_date"]].sort_values("exam_date")
    nearest = pd.merge_asof(
        exams,
        events.sort_values("date"),
        left_on="exam_date",
        right_on="date",
        by="breast",
        direction=direction,
        allow_exact_matches=direction == "forward",
    )
    return nearest["date"].set_axis(exams.index).loc[rows.index]
