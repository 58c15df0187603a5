"""Any tool's table of scores. It needs a score and an outcome; each further column adds to the report."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from engine import cells
from engine.clinical import CATEGORY
from engine.errors import InputError
from engine.tables import Column, plain_ids, problems_in, read_table
from training.cohort import COLUMNS, DAYS_PER_YEAR, Outcome, first_reason
from training.evaluation.request import Request, standard_name
from training.evaluation.scored import ANY_CANCER, Origin, Scored, count_reasons, standard_rows

INTERVAL_YEARS = 2
_PER_YEAR = {"follow_up_years": 1, "follow_up_months": 12, "follow_up_days": DAYS_PER_YEAR}
_OUTCOME = cells.choice(
    dict.fromkeys(("1", "yes", "y", "true", "t", "cancer", "malignant", "case", "positive"), ANY_CANCER)
    | dict.fromkeys(("0", "no", "n", "false", "f", "healthy", "benign", "control", "negative"), "healthy")
    | dict.fromkeys(("interval", "interval cancer", "ic"), Outcome.INTERVAL.value)
    | dict.fromkeys(("long-term", "long-term cancer", "ltc"), Outcome.LONG_TERM.value)
    | dict.fromkeys(("screen-detected", "screen-detected cancer", "sdc"), Outcome.SCREEN_DETECTED.value)
)


def _density_parser(distinct: Sequence[str]) -> cells.Parser:
    """A column that holds nothing but a to d, or 1 to 4, has categories."""
    known = {cell.lower().removesuffix(".0") for cell in distinct} - CATEGORY.unknown
    return (CATEGORY if known <= set("abcd1234") else cells.number(0, 100)).parser_for(distinct)


def _days_parser(distinct: Sequence[str]) -> cells.Parser:
    marked = [cell for cell in distinct if "." in cell or "," in cell]
    if marked and all(re.fullmatch(r"[1-9]\d?[.,]\d{3}", cell) for cell in marked):
        raise cells.Ambiguous(marked[0], "it may have decimals or thousands. Write whole days, such as 1826")
    return cells.number(0, 20_000).parser_for(distinct)


OPTIONAL = {
    "woman": Column(cells.IDENTIFIER, aliases=("patient_id", "patient", "woman_id", "mrn", "subject_id")),
    "side": Column(COLUMNS["diagnosis_side"].type, aliases=("laterality", "breast")),
    "cancer_group": Column(replace(_OUTCOME, unknown=_OUTCOME.unknown | {"none"})),
    "age": COLUMNS["age"],
    "density": Column(cells.CellType("object", _density_parser), aliases=("percent_density", "pmd")),
    "density_category": Column(CATEGORY),
    "device": Column(cells.TEXT, aliases=("protocol", "scanner")),
    "weight": COLUMNS["weight"],
    "located": Column(cells.YES_NO),
    "follow_up_years": Column(cells.number(0, 50)),
    "follow_up_months": Column(cells.number(0, 600)),
    "follow_up_days": Column(cells.CellType("float64", _days_parser)),
}


def read_scores(table: Path, outcome: str, request: Request) -> Scored:
    if cells.keyword(outcome) in map(cells.keyword, request.titles):
        raise InputError(f"The column {outcome} cannot be both the outcome and a score.")
    outcome_name = standard_name(outcome, OPTIONAL)
    read = read_table(
        table, OPTIONAL | request.columns(OPTIONAL) | {outcome_name: Column(_OUTCOME, aliases=(outcome,))}
    )
    if outcome_name not in read.present:
        raise InputError(f"{table} has no column {outcome}.")
    per_breast = set(read.rows["side"]) == {"left", "right"}
    if per_breast and "woman" not in read.present:
        raise InputError(f"{table} has a row for each breast, so it needs a column woman or patient_id.")
    rows = _described(read.rows, read.rows[outcome_name], read.present)
    faults = _faults(rows, read.rows[outcome_name], read.rows["cancer_group"], read.present)
    problems = problems_in(faults)
    bad_rows = request.count_bad_rows(table, sorted([*read.problems, *problems]))
    rows = rows.drop(index={problem.line for problem in problems})
    values = request.values(table, read.rows.loc[rows.index], read.present, OPTIONAL)

    reasons = first_reason(
        {
            "outcome unknown": rows["outcome"].isna(),
            "cancer detected at this screen": rows["outcome"] == Outcome.SCREEN_DETECTED,
            "no score": values.iloc[:, 0].isna(),
        }
    )
    used, weighted = reasons.isna(), "weight" in read.present
    scored = Scored(
        origin=Origin.TABLE,
        rows=standard_rows(rows[used]),
        scores=values[used],
        risks=request.stated_risks(values[used]),
        per_breast=per_breast,
        names_women="woman" in read.present,
        weighted=weighted,
        unrepresentative=request.unrepresentative(rows["outcome"][used], bad_rows, weighted=weighted),
        horizon_years=request.horizon_years,
        left_out=count_reasons(reasons, bad_rows),
    )
    if not scored.sample.has_auc:
        left_out = "".join(f" Left out: {reason} ({rows:,})." for reason, rows in scored.left_out.items())
        raise InputError(f"{table} needs scores of at least two women with cancer and two without.{left_out}")
    return scored


def _described(read: pd.DataFrame, stated: pd.Series, present: frozenset[str]) -> pd.DataFrame:
    years = pd.concat([read[name] / per_year for name, per_year in _PER_YEAR.items()], axis=1).max(axis=1)
    outcome = stated.mask(stated == ANY_CANCER, read["cancer_group"].fillna(ANY_CANCER))
    unsorted = (outcome == ANY_CANCER) & years.notna()
    by_time = (years < INTERVAL_YEARS).map({True: Outcome.INTERVAL.value, False: Outcome.LONG_TERM.value})
    density = "density_category" if read["density"].isin(list("abcd")).any() else "density"
    return pd.DataFrame(
        {name: read[name] for name in ("age", "weight", "located", "density_category")}
        | {
            "woman": plain_ids(read["woman"]) if "woman" in present else read.index,
            "outcome": outcome.mask(unsorted, by_time),
            "years": years,
            "source": read["device"],
            density: read["density"],
        }
    )


def _faults(
    rows: pd.DataFrame, stated: pd.Series, group: pd.Series, present: frozenset[str]
) -> dict[str, pd.Series]:
    years = rows["years"]
    return {
        "woman is missing": rows["woman"].isna(),
        "weight is missing or 0": ~(rows["weight"] > 0) & ("weight" in present),
        "the length of follow-up is missing": years.isna() & stated.notna() & years.notna().any(),
        "cancer_group and the outcome disagree": (
            stated.notna() & group.notna() & ((stated == Outcome.HEALTHY) != (group == Outcome.HEALTHY))
        ),
    }
