"""The published tables that ship with the product."""

import csv
from functools import cache
from importlib.resources import files


@cache
def rows(name: str) -> tuple[dict[str, str], ...]:
    with (files("engine.risk") / "tables" / f"{name}.csv").open(encoding="utf-8") as file:
        return tuple(csv.DictReader(file))


def select(name: str, **wanted: object) -> list[dict[str, float]]:
    """The numbers of each row that has these values."""
    return [
        {key: float(value) for key, value in row.items() if key not in {*wanted, "group", "note"}}
        for row in rows(name)
        if all(row[key] == str(value) for key, value in wanted.items())
    ]
