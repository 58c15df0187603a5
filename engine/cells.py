"""How people spell dates, numbers and answers in a table's cells.

A cell type sees all of a column's distinct cells first, because one cell alone may not tell 1 February from
2 January. It returns the parser for one cell, which raises ValueError with what it expected.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

Parser = Callable[[str], Any]

_UNKNOWN = frozenset({"", "-", "–", "—", ".", "?", "na", "n/a", "#n/a", "nan", "null", "\\n", "unknown"})
_YES, _NO = ("yes", "y", "true", "t", "1"), ("no", "n", "false", "f", "0")
ANSWERS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
_TIME = r"(?:[T ,]+\d\d?[:.]\d\d.*)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d)){_TIME}")
_YEAR_LAST = re.compile(rf"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{{4}}){_TIME}")
_NAMED_MONTH = re.compile(
    rf"(?:[a-z]+day,? )?(?:(\d\d?)[a-z]{{0,2}}[-. /]+([a-z]+)|([a-z]+)[-. ]+(\d\d?)[a-z]{{0,2}})"
    rf"[-., /]+(\d{{4}}){_TIME}"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_ROUNDED_BY_SPREADSHEET = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


class Ambiguous(ValueError):
    """A whole column can be read in two ways. `cell` is one that shows it."""

    def __init__(self, cell: str, advice: str) -> None:
        super().__init__(advice)
        self.cell = cell


@dataclass(frozen=True)
class CellType:
    dtype: str
    parser_for: Callable[[Sequence[str]], Parser]
    unknown: frozenset[str] = _UNKNOWN


def keyword(text: str) -> str:
    """The letters and digits alone, so that "Patient ID" and patient_id are one name."""
    return "".join(filter(str.isalnum, text.casefold()))


def number(least: float = -math.inf, most: float = math.inf, *, whole: bool = False) -> CellType:
    """Finite numbers with a decimal point or, throughout the column, a decimal comma."""
    expected = "a whole number" if whole else "a number"
    if math.isfinite(least):
        expected += f" from {least:g} to {most:g}" if math.isfinite(most) else f" of at least {least:g}"

    def parse(cell: str) -> float:
        try:
            value = float(cell.replace(",", ".").replace("−", "-"))
        except ValueError:
            raise ValueError(expected) from None
        if "_" in cell or not (math.isfinite(value) and least <= value <= most) or (whole and value % 1):
            raise ValueError(expected)
        return value

    def parser_for(cells: Sequence[str]) -> Parser:
        with_comma = [cell for cell in cells if "," in cell]
        if with_comma and all(map(_MAYBE_THOUSANDS.fullmatch, with_comma)):
            raise Ambiguous(with_comma[0], "its comma may mark decimals or thousands. Use a decimal point")
        return parse

    return CellType("Int64" if whole else "float64", parser_for)


def choice(spellings: Mapping[str, Any], dtype: str = "object") -> CellType:
    """One of a few answers, in any letter case."""
    answers = {keyword(spelling): value for spelling, value in spellings.items()}
    plainest = {value: spelling for spelling, value in reversed(list(spellings.items()))}
    expected = "one of " + ", ".join(
        spelling for spelling, value in spellings.items() if plainest[value] == spelling
    )

    def parse(cell: str) -> Any:
        spelling = keyword(re.sub(r"(?<=\d)[.,]0+$", "", cell))
        if spelling not in answers or re.search(r"^-|[?<>≤≥+]|\d[.,]0*[1-9]", cell):
            raise ValueError(expected)
        return answers[spelling]

    return CellType(dtype, lambda _: parse)


def plain_id(identifier: str) -> str:
    """In capitals and without leading zeros, since exports and spreadsheets change both."""
    return identifier.upper().lstrip("0") or identifier


def _identifier(cell: str) -> str:
    if _ROUNDED_BY_SPREADSHEET.fullmatch(cell):
        raise ValueError("an identifier: a spreadsheet has rounded it. Format the column as text")
    if cell.endswith(".0") and cell[:-2].isdigit():  # from a data frame whose column had gaps
        return cell[:-2]
    # Spreadsheets keep leading zeros as '007 or ="007".
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.removeprefix("'")


def _date_parser_for(cells: Sequence[str]) -> Parser:
    pairs = {cell: (int(m[1]), int(m[2])) for cell in cells if (m := _YEAR_LAST.fullmatch(cell))}
    day_first = any(12 < first <= 31 and second <= 12 for first, second in pairs.values())
    month_first = any(12 < second <= 31 and first <= 12 for first, second in pairs.values())
    if day_first == month_first:
        for cell, (first, second) in pairs.items():
            if first != second and (day_first or max(first, second) <= 12):
                raise Ambiguous(cell, "the day or the month may come first. Write dates as YYYY-MM-DD")

    def parse(cell: str) -> date:
        try:
            if found := _YEAR_FIRST.fullmatch(cell):
                year, month, day = (int(part) for part in found.groups() if part)
            elif found := _YEAR_LAST.fullmatch(cell):
                month, day, year = map(int, found.group(2, 1, 3) if day_first else found.groups())
            elif found := _NAMED_MONTH.fullmatch(cell.lower()):
                year, day = int(found[5]), int(found[1] or found[4])
                month = _MONTHS.index((found[2] or found[3])[:3]) + 1
            if found and 1880 <= year <= 2200:
                return date(year, month, day)
        except ValueError:
            pass
        raise ValueError("a date with a four-digit year, such as 2024-01-31")

    return parse


TEXT = CellType("object", lambda _: str, unknown=frozenset({""}))
IDENTIFIER = CellType("object", lambda _: _identifier, unknown=frozenset({""}))
NUMBER = number()
DATE = CellType("datetime64[s]", _date_parser_for)
YES_NO = choice(ANSWERS, "boolean")
