"""What the user says of a table: which columns are scores, and how its women were chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from engine import cells
from engine.errors import InputError
from engine.tables import Column, Problem
from training.cohort import Outcome
from training.evaluation.calibration import LONGEST_HORIZON_YEARS
from training.evaluation.scored import StatedRisk

_PROBLEMS_SHOWN = 20
_BAD_ROWS_PER_CANCER = 0.05


@dataclass(frozen=True, kw_only=True)
class Request:
    scores: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()  # scores that are probabilities of cancer within the horizon
    horizon_years: float | None = None
    consecutive: bool = False
    skip_bad_rows: bool = False

    @property
    def titles(self) -> list[str]:
        return list({cells.keyword(title): title for title in (*self.scores, *self.risks)}.values())

    def columns(self, standard: Mapping[str, Column]) -> dict[str, Column]:
        """What to read beside the standard columns."""
        return {
            _key(title): Column(cells.number(0, 1) if title in self.risks else cells.NUMBER)
            for title in self.titles
            if standard_name(title, standard) not in standard
        }

    def values(
        self, table: Path, rows: pd.DataFrame, present: frozenset[str], standard: Mapping[str, Column]
    ) -> pd.DataFrame:
        """The scores, by their titles. Density categories count from 1."""
        found = pd.DataFrame(index=rows.index)
        for title in self.titles:
            name = standard_name(title, standard)
            name = name if name in standard else _key(title)
            if name not in present:
                raise InputError(f"{table} has no column {title}.")
            try:
                found[title] = rows[name].replace({"a": 1, "b": 2, "c": 3, "d": 4}).astype(float)
            except (TypeError, ValueError):
                raise InputError(f"The column {title} of {table} cannot be a score.") from None
        return found

    def stated_risks(self, values: pd.DataFrame) -> dict[str, StatedRisk]:
        years = self.horizon_years or LONGEST_HORIZON_YEARS
        return {title: StatedRisk(values[title], years) for title in self.titles if title in self.risks}

    def count_bad_rows(self, table: Path, problems: Sequence[Problem]) -> int:
        """Bad rows are refused unless the user chose to skip them."""
        if problems and not self.skip_bad_rows:
            lines = list(map(str, problems[:_PROBLEMS_SHOWN]))
            lines += [f"and {len(problems) - len(lines):,} more"] if len(problems) > len(lines) else []
            advice = "Mend them, or go on without them with --skip-bad-rows."
            raise InputError("\n".join([f"{table} has bad rows:", *lines, advice]))
        return len({problem.line for problem in problems})

    def unrepresentative(self, outcomes: pd.Series, bad_rows: int, *, weighted: bool) -> str | None:
        """Why the table's share of cancers may not be the clinic's."""
        if not (self.consecutive or weighted):
            return "The table was not stated to be a consecutive cohort, and it has no sampling weights."
        # Most faults are in the details of a diagnosis, so every bad row may be a cancer.
        if bad_rows > _BAD_ROWS_PER_CANCER * (outcomes != Outcome.HEALTHY).sum():
            return "So many bad rows were skipped that they may have changed the share of cancers."
        return None


def standard_name(title: str, standard: Mapping[str, Column]) -> str:
    """A column that the user names may be one that is read anyway, such as age."""
    for name, column in standard.items():
        if cells.keyword(title) in map(cells.keyword, (name, *column.aliases)):
            return name
    return title


def _key(title: str) -> str:
    """In quotation marks, so that a score called "risk" or "study" displaces no column that we derive."""
    return f'"{title}"'
