"""The site's table of what images cannot tell: history, earlier cancer, clips, BI-RADS, ethnicity."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from engine import cells
from engine.terms import Category, Side

if TYPE_CHECKING:
    import pandas as pd

    from engine.tables import Column, Problem

UNREADABLE_ROW = (
    "her row in the clinical table is faulty, or its patient ID is spelt with other zeros or letter case"
)


class Race(StrEnum):
    WHITE = "white"
    BLACK = "black"
    ASIAN = "asian"
    CHINESE = "chinese"
    JAPANESE = "japanese"
    FILIPINO = "filipino"
    HAWAIIAN = "hawaiian"
    PACIFIC_ISLANDER = "pacific_islander"
    NATIVE_AMERICAN = "native_american"
    OTHER = "other"


class ClinicalRow(BaseModel):
    """One woman at one exam. None is unknown, which is never read as "no"."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    race: Race | None = None
    hispanic: bool | None = None
    born_in_us: bool | None = None
    density_category: Category | None = None  # the radiologist's
    birads_left: int | None = None
    birads_right: int | None = None
    earlier_cancer: bool | None = None
    known_cancer: bool | None = None  # diagnosed and present at this exam
    implant: bool | None = None
    clips: bool | None = None
    relatives_with_cancer: int | None = None  # first degree
    biopsies: int | None = None
    atypical_hyperplasia: bool | None = None
    menarche_age_years: float | None = None
    has_given_birth: bool | None = None
    first_birth_age_years: float | None = None
    unreadable: bool = False  # a row that is faulty, or perhaps not hers, may hold a reason to give no risk

    def birads(self, side: Side) -> int | None:
        return self.birads_left if side is Side.LEFT else self.birads_right

    @property
    def has_had_cancer(self) -> bool:
        """BI-RADS 6 is a cancer proven by biopsy."""
        return bool(self.earlier_cancer or self.known_cancer) or 6 in (self.birads_left, self.birads_right)


RACE = cells.choice(
    {race.value: race for race in Race}
    | {"caucasian": Race.WHITE, "non-hispanic white": Race.WHITE, "non-hispanic black": Race.BLACK}
    | {"african american": Race.BLACK, "black or african american": Race.BLACK}
    | {"american indian or alaska native": Race.NATIVE_AMERICAN}
)
HISPANIC = cells.choice(
    cells.ANSWERS
    | dict.fromkeys(("hispanic", "hispanic or latino", "hispanic/latino", "latina"), True)
    | dict.fromkeys(("non-hispanic", "not hispanic", "not hispanic or latino", "not hispanic/latino"), False),
    "boolean",
)
BIRADS = cells.choice({str(grade): grade for grade in range(7)} | {"4a": 4, "4b": 4, "4c": 4}, "Int64")
SIDE = cells.choice({spelling: side for side in Side for spelling in (side.value, side.letter)})
CATEGORY = cells.choice(
    {category.value: category for category in Category} | dict(zip("1234", Category, strict=True))
)
_OF_ONE_EXAM = ("density_category", "birads_left", "birads_right")


def clinical_columns() -> dict[str, "Column"]:
    """The table's columns. Cohort tables spell theirs the same way."""
    from engine.tables import Column

    yes_no = ("born_in_us", "known_cancer", "implant", "clips", "has_given_birth")
    return {
        "patient_id": Column(cells.IDENTIFIER, required=True, aliases=("patient", "mrn")),
        "accession_number": Column(cells.IDENTIFIER, aliases=("accession",)),
        "exam_date": Column(cells.DATE, aliases=("study_date",)),
        "race": Column(RACE),
        "hispanic": Column(HISPANIC, aliases=("ethnicity",)),
        "density_category": Column(CATEGORY, aliases=("density",)),
        "birads": Column(BIRADS),
        "birads_left": Column(BIRADS),
        "birads_right": Column(BIRADS),
        "earlier_cancer": Column(cells.YES_NO, aliases=("previous_cancer", "prior_cancer")),
        "relatives_with_cancer": Column(cells.number(0, 20, whole=True), aliases=("relatives",)),
        "biopsies": Column(cells.number(0, 50, whole=True)),
        "atypical_hyperplasia": Column(cells.YES_NO, aliases=("hyperplasia",)),
        "menarche_age_years": Column(cells.number(5, 30), aliases=("menarche_age", "menarche")),
        "first_birth_age_years": Column(cells.number(9, 65), aliases=("first_birth_age", "first_birth")),
    } | dict.fromkeys(yes_no, Column(cells.YES_NO))


@dataclass(frozen=True, eq=False)
class ClinicalTable:
    """Rows are matched by patient ID and accession number. A row with no accession number is her history."""

    rows: "pd.DataFrame"  # good and bad alike, sorted and indexed by the plain patient ID
    problems: tuple["Problem", ...]

    @classmethod
    def read(cls, path: Path) -> "ClinicalTable":
        import pandas as pd

        from engine.tables import Problem, plain_ids, read_table

        table = read_table(path, clinical_columns())
        rows = pd.concat([table.rows.assign(unreadable=False), table.bad_rows.assign(unreadable=True)])
        for side in Side:
            rows[f"birads_{side}"] = rows[f"birads_{side}"].fillna(rows["birads"])
        rows = rows.assign(accession_number=plain_ids(rows["accession_number"])).drop_duplicates()
        problems = list(table.problems)
        for message, faulty in _contradictions(rows).items():
            lines = rows.index[faulty.fillna(False)]
            problems += [Problem(line, message) for line in lines]
            rows.loc[lines, "unreadable"] = True
        rows = rows.dropna(subset="patient_id")
        return cls(rows.set_axis(plain_ids(rows["patient_id"])).sort_index(), tuple(sorted(problems)))

    def row_for(
        self, patient_id: str, accession_number: str, exam_date: date | None = None
    ) -> ClinicalRow | None:
        """Her row for this exam, with its gaps filled from her history; None when the table lacks her."""
        plain, accession_number = cells.plain_id(patient_id), cells.plain_id(accession_number)
        found = self.rows.loc[plain:plain]
        alike = [_known(row) for row in found.astype(object).where(found.notna(), None).to_dict("records")]
        if not alike:
            return None
        hers, in_doubt = _hers_and_doubt(alike, patient_id, accession_number)
        history = [row for row in hers if not row.keys() & {"accession_number", "exam_date"}]
        this_exam = [row for row in hers if _is_of_exam(row, accession_number, exam_date)]
        # A faulty row of another exam may be the one that holds her cancer.
        if in_doubt or any(row["unreadable"] for row in hers):
            implant = any(row.get("implant") for row in history + this_exam)
            return ClinicalRow(unreadable=True, implant=implant or None)
        known = {key: value for row in history for key, value in row.items() if key not in _OF_ONE_EXAM}
        # A cancer on record stays on record, unless this exam's own row says that it came later.
        if any(_typed(row).has_had_cancer for row in hers if row not in this_exam):
            known["earlier_cancer"] = True
        for row in this_exam:
            known |= row
        return _typed(known)


def _hers_and_doubt(alike: list[dict], patient_id: str, accession_number: str) -> tuple[list[dict], bool]:
    """Of rows whose IDs differ only in case or leading zeros: hers, and whether the others leave a doubt."""
    spellings = {row["patient_id"] for row in alike}
    own = {patient_id} & spellings or {each for each in spellings if each.upper() == patient_id.upper()}
    own |= {row["patient_id"] for row in alike if row.get("accession_number") == accession_number}
    others = [_typed(row) for row in alike if row["patient_id"] not in own]
    in_doubt = len(own) != 1 or any(row.has_had_cancer or row.unreadable for row in others)
    return [row for row in alike if row["patient_id"] in own], in_doubt


def _typed(row: dict) -> ClinicalRow:
    return ClinicalRow(**{key: value for key, value in row.items() if key in ClinicalRow.model_fields})


def _known(row: dict) -> dict:
    return {key: value for key, value in row.items() if value is not None}


def _is_of_exam(row: dict, accession_number: str, exam_date: date | None) -> bool:
    if "accession_number" in row:
        return row["accession_number"] == accession_number
    return row["exam_date"].date() == exam_date if "exam_date" in row else not accession_number


def _contradictions(rows: "pd.DataFrame") -> dict[str, "pd.Series"]:
    exams = rows.assign(exam_date=rows["exam_date"].where(rows["accession_number"].isna()))
    first_birth = rows["first_birth_age_years"]
    return {
        "another row says something else of the same woman and exam": exams.duplicated(
            ["patient_id", "accession_number", "exam_date"], keep=False
        ),
        "it gives atypical hyperplasia but no biopsy": rows["atypical_hyperplasia"] & (rows["biopsies"] == 0),
        "it gives an age at first birth but no birth": ~rows["has_given_birth"] & first_birth.notna(),
        "the first birth comes before menarche": first_birth < rows["menarche_age_years"],
    }
