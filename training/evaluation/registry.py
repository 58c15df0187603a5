"""A trainer's cohort table, of mammograms or of MRI, with the women from training left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from engine.bundle import Bundle, Kind
from engine.clinical import ClinicalRow, clinical_columns
from engine.tables import Column, Problem
from training import cohort
from training.cohort import Outcome
from training.evaluation.scored import ANY_CANCER
from training.membership import may_have_seen
from training.mri import cohort as mri_cohort

_MOST_BETWEEN_SCREENS = 0.25  # of the cancers; more suggests that their last exams are missing
_HISTORY = {
    name: column
    for name, column in clinical_columns().items()
    if name in ClinicalRow.model_fields and name not in cohort.COLUMNS and not name.startswith("birads")
}
# A column called density more often holds some tool's percentage.
_HISTORY["density_category"] = replace(_HISTORY["density_category"], aliases=())
STANDARD_COLUMNS = {Kind.TEXTURE: _HISTORY | cohort.COLUMNS, Kind.MRI: mri_cohort.COLUMNS}


@dataclass(frozen=True, kw_only=True, eq=False)
class Registry:
    """`rows` are the cohort reader's, with `outcome` and (for mammograms) `years` as in `Scored`, and these:

    side       None for a mammogram
    clinical   her `ClinicalRow`
    diagnosis  for an MRI, 1 or 0 by whether this exam showed a cancer; NaN when unknown
    exclusion  why the row says nothing of a risk score; NA for most
    """

    rows: pd.DataFrame
    present: frozenset[str]
    problems: tuple[Problem, ...]
    unrepresentative: str | None = None  # why its labels overstate the share of cancers


def read_registry(table: Path, kind: Kind, other_columns: Mapping[str, Column]) -> Registry:
    return (_mammograms if kind is Kind.TEXTURE else _mris)(table, other_columns)


def seen_in_training(bundles: Sequence[Bundle], rows: pd.DataFrame, studies: pd.Series) -> pd.Series:
    """Every row of each woman that any of the bundles may know, by the table's ID or by her studies'."""
    names = [rows["patient_id"], rows["study_uid"].fillna("")]
    names += [[getattr(study, key, "") for study in studies] for key in ("patient_id", "uid")]
    seen = pd.Series(False, rows.index)
    for membership in filter(None, (bundle.card.cohort.membership for bundle in bundles)):
        for column in names:
            seen |= may_have_seen(membership, column)
    return seen.groupby(rows["woman"]).transform("any")


def _mammograms(table: Path, other_columns: Mapping[str, Column]) -> Registry:
    read = cohort.read_cohort(table, {**_HISTORY, **other_columns})
    exams = read.exams
    history = exams[[*_HISTORY, "clips"]]
    # Most women give the same few answers.
    answers = history.groupby(list(history), dropna=False, sort=False).ngroup()
    clinical = {answers[line]: _clinical_row(row) for line, row in history[~answers.duplicated()].iterrows()}
    detected = (exams["outcome"] == Outcome.SCREEN_DETECTED).map({True: "cancer detected at this screen"})
    rows = exams.assign(
        years=exams["follow_up_years"],
        side=None,
        diagnosis=float("nan"),
        clinical=answers.map(clinical),
        exclusion=exams["exclusion"].astype(object).fillna(detected),
    )
    return Registry(rows=rows, present=read.present, problems=read.problems)


def _clinical_row(answers: pd.Series) -> ClinicalRow:
    return ClinicalRow.model_validate(answers.dropna().to_dict())


def _mris(table: Path, other_columns: Mapping[str, Column]) -> Registry:
    read = mri_cohort.read_cohort(table, other_columns)
    breasts = read.breasts
    unlabelled = breasts["risk"].isna().map({True: "not read as BI-RADS 1–3, or no outcome within 15 months"})
    rows = breasts.assign(
        outcome=breasts["risk"].map({1: ANY_CANCER, 0: Outcome.HEALTHY.value}),
        clinical=[mri_cohort.clinical_row(row) for row in breasts.itertuples()],
        exclusion=breasts["exclusion"].astype(object).fillna(unlabelled),
    )
    unrepresentative = None
    if breasts.loc[breasts["risk"] == 1, "next_line"].isna().mean() > _MOST_BETWEEN_SCREENS:
        unrepresentative = (
            "Many cancers have no next exam in the table. A healthy breast counts only with one, so the "
            "risk would be overstated."
        )
    return Registry(
        rows=rows, present=read.present, problems=read.problems, unrepresentative=unrepresentative
    )
