"""CSV and Excel tables as people save them, read into typed columns. Every table goes through here."""

import csv
import difflib
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from engine.cells import Ambiguous, CellType, keyword, plain_id
from engine.errors import InputError

HEADER_WITHIN_LINES = 50
Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Column:
    type: CellType
    required: bool = False  # the column, and a value in every row
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True, order=True)
class Problem:
    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


@dataclass(frozen=True, eq=False)
class Table:
    """Frames are indexed by line and have every column asked for. What is unknown or absent is NA."""

    rows: pd.DataFrame  # the good ones
    bad_rows: pd.DataFrame  # as far as they could be read
    problems: tuple[Problem, ...]
    present: frozenset[str]  # the columns that the file has


def read_table(path: Path, columns: Mapping[str, Column]) -> Table:
    """Read the columns named, whatever their letter case, spacing or order. Others are ignored."""
    try:
        read = _excel_rows if path.suffix.lower() in (".xlsx", ".xlsm") else _csv_rows
        rows = read(path, columns)
        _, header = next(rows)
        places = _places(header, columns, path)
        cells, problems = _gather(rows, header, places)
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.') from None
    except (OSError, BadZipFile, KeyError, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error

    frame = pd.DataFrame(index=cells.index)
    for name, column in columns.items():
        try:
            frame[name] = _parse(name, column, cells.get(name, pd.Series("", cells.index, object)), problems)
        except Ambiguous as error:
            line = (cells[name] == error.cell).idxmax()
            raise InputError(
                f"{path}, line {line}: {error.cell!r} in the column {name} is ambiguous: {error}."
            ) from None
    bad = frame.index.isin([problem.line for problem in problems])
    return Table(frame[~bad], frame[bad], tuple(sorted(problems)), frozenset(places))


def plain_ids(identifiers: pd.Series) -> pd.Series:
    return identifiers.map(plain_id, na_action="ignore").astype("str")


def problems_in(faults: Mapping[str, pd.Series]) -> list[Problem]:
    """From each message and the lines that it holds for."""
    return [Problem(line, message) for message, holds in faults.items() for line in holds.index[holds]]


def _csv_rows(path: Path, columns: Mapping[str, Column]) -> Rows:
    """The header, then each row below it."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        top = list(islice(file, HEADER_WITHIN_LINES))
        _, skipped, delimiter = max(
            (_known_names(next(csv.reader([line], delimiter=delimiter), []), columns), -index, delimiter)
            for index, line in enumerate(top or [""])
            for delimiter in ",;\t|"
        )
        file.seek(0)
        # The added line is an empty row, unless an open quotation runs on into it.
        lines = chain(islice(file, -skipped, None), ["\n"])
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
        row = header = next(reader)
        line, end = 1 - skipped, reader.line_num - skipped
        yield line, header
        for row in reader:
            line, end = end + 1, reader.line_num - skipped
            if end > line and _holds_several_rows(delimiter.join(row), delimiter, len(header)):
                break
            yield line, row
        if row:
            raise csv.Error(f"a quotation mark on line {line} is not closed there")


def _holds_several_rows(record: str, delimiter: str, width: int) -> bool:
    """A note may have line breaks. Between two stray quotation marks lie other women's rows."""
    return sum(line.count(delimiter) >= width - 1 for line in record.splitlines()) > 1


def _excel_rows(path: Path, columns: Mapping[str, Column]) -> Rows:
    """The header, then each row below it, from the sheet that has the columns."""
    from openpyxl import load_workbook

    with path.open("rb") as file:
        headers = []
        for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some programs record a wrong size
            top = [list(map(_excel_text, row)) for row in sheet.iter_rows(max_row=HEADER_WITHIN_LINES)]
            counts = [_known_names(row, columns) for row in top] or [0]
            headers.append((max(counts), counts.index(max(counts)) + 1, sheet))
        known, first_line, sheet = max(headers, key=lambda header: header[0])
        if known and len(rivals := [other.title for count, _, other in headers if count == known]) > 1:
            raise InputError(f"{path} has the table on several sheets ({', '.join(rivals)}). Keep one.")
        rows = (list(map(_excel_text, row)) for row in sheet.iter_rows(min_row=first_line))
        yield first_line, next(rows, [])
        yield from enumerate(rows, first_line + 1)


def _excel_text(cell: Any) -> str:
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format or ""):
        return f"{cell.value:0{len(cell.number_format)}}"  # the leading zeros that the user sees
    return "" if cell.value is None else str(cell.value)


def _spellings(columns: Mapping[str, Column]) -> dict[str, str]:
    aliases = {keyword(alias): name for name, column in columns.items() for alias in column.aliases}
    return aliases | {keyword(name): name for name in columns}


def _known_names(row: Sequence[str], columns: Mapping[str, Column]) -> int:
    return len(_spellings(columns).keys() & map(keyword, row))


def _places(header: Sequence[str], columns: Mapping[str, Column], path: Path) -> dict[str, int]:
    spellings = _spellings(columns)
    places: dict[str, int] = {}
    for place, title in enumerate(header):
        if (name := spellings.get(keyword(title))) and places.setdefault(name, place) != place:
            raise InputError(f"{path} has the column {name} twice: {header[places[name]]!r} and {title!r}.")
    if missing := [name for name, column in columns.items() if column.required and name not in places]:
        raise InputError(f"{path} has no column {', '.join(missing)}.")
    if not places:
        raise InputError(f"{path} has none of the columns {', '.join(columns)}.")
    # A misspelt column would otherwise pass for "unknown" in every row.
    absent = {keyword(name): name for name in columns if name not in places}
    for title in header:
        if keyword(title) not in spellings:
            for near in difflib.get_close_matches(keyword(title), absent, n=1, cutoff=0.9):
                raise InputError(f"{path} has a column {title!r}. If that is {absent[near]}, spell it so.")
    return places


def _gather(rows: Rows, header: list[str], places: Mapping[str, int]) -> tuple[pd.DataFrame, list[Problem]]:
    width = max(place for place, title in enumerate(header) if title.strip()) + 1
    lines, kept, problems, wanted = [], [], [], list(places.values())
    for line, row in rows:
        if row == header or not "".join(row).strip():
            continue
        if len(row) > width and "".join(row[width:]).strip():
            problems.append(Problem(line, f"it has more cells than the header's {width}"))
        elif len(row) < width:
            row += [""] * (width - len(row))
        lines.append(line)
        # Interned, a million rows share their few distinct dates and answers.
        kept += [sys.intern(row[place].strip()) for place in wanted]
    index = pd.Index(lines, name="line", dtype="int64")
    cells = np.array(kept, object).reshape(-1, len(wanted))
    return pd.DataFrame(cells, index=index, columns=list(places), dtype=object, copy=False), problems


def _parse(name: str, column: Column, cells: pd.Series, problems: list[Problem]) -> pd.Series:
    codes, distinct = pd.factorize(cells.to_numpy())
    parse = column.type.parser_for(distinct)
    values: list[Any] = [None] * len(distinct)
    faults = {}
    for code, cell in enumerate(distinct):
        if cell.lower() not in column.type.unknown:
            try:
                values[code] = parse(cell)
            except ValueError as expected:
                faults[code] = f"{name} is {cell[:40]!r}, which is not {expected}"
        elif column.required:
            faults[code] = f"{name} is missing"
    faulty = np.isin(codes, list(faults))
    problems += map(Problem, cells.index[faulty].tolist(), map(faults.__getitem__, codes[faulty]))
    return pd.Series(values, dtype=column.type.dtype).take(codes).set_axis(cells.index)
