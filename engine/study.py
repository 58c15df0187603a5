"""DICOM files gathered into studies. Only headers are read here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.errors import InvalidDicomError
from pydicom.multival import MultiValue

from engine.errors import InputError
from engine.version import NAME

PHANTOM_MANUFACTURER = f"{NAME} phantom"
_YEARS_PER_UNIT = {"Y": 1.0, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}


def values(header: Dataset, keyword: str) -> tuple[Any, ...]:
    """An attribute's values: none when it is absent, empty or malformed."""
    try:
        value = header.get(keyword)
    except Exception:  # pydicom parses on first use, and what it raises depends on the damage
        return ()
    if value is None or value in ("", b""):
        return ()
    return tuple(value) if isinstance(value, MultiValue | list) else (value,)


def text(header: Dataset, keyword: str) -> str:
    """An attribute as stripped text, with backslashes between its values; empty when absent."""
    return "\\".join(str(value).strip() for value in values(header, keyword))


def numbers(header: Dataset, keyword: str) -> tuple[float, ...]:
    """An attribute's numbers: none unless all of them are finite."""
    try:
        found = tuple(float(value) for value in values(header, keyword))
    except (TypeError, ValueError):
        return ()
    return found if all(abs(number) < float("inf") for number in found) else ()


def day(header: Dataset, keyword: str) -> date | None:
    try:
        return date.fromisoformat(text(header, keyword).replace(".", ""))
    except ValueError:
        return None


@dataclass(frozen=True, eq=False)
class Instance:
    """One DICOM object on disk, with its header."""

    path: Path
    header: Dataset

    @classmethod
    def read(cls, path: Path) -> "Instance":
        return cls(path, pydicom.dcmread(path, stop_before_pixels=True))

    @cached_property
    def uid(self) -> str:
        return text(self.header, "SOPInstanceUID")

    @cached_property
    def series_uid(self) -> str:
        return text(self.header, "SeriesInstanceUID")


@dataclass(frozen=True, kw_only=True)
class Patient:
    """What a header says of the woman on the day of the study."""

    id: str
    name: str
    sex: str
    birth_date: date | None
    age_years: int | None

    @classmethod
    def of(cls, header: Dataset) -> "Patient":
        return cls(
            id=text(header, "PatientID"),
            name=text(header, "PatientName"),
            sex=text(header, "PatientSex").upper(),
            birth_date=day(header, "PatientBirthDate"),
            age_years=_age_years(header),
        )


@dataclass(frozen=True, eq=False)
class Study:
    """The objects that share a study UID, each SOP instance once."""

    uid: str
    instances: tuple[Instance, ...]

    @cached_property
    def header(self) -> Dataset:
        """The header that speaks for the patient and the study."""
        return self.instances[0].header

    @cached_property
    def patient(self) -> Patient:
        return Patient.of(self.header)

    @property
    def accession_number(self) -> str:
        return text(self.header, "AccessionNumber")

    @property
    def date(self) -> date | None:
        return day(self.header, "StudyDate")

    @property
    def is_phantom(self) -> bool:
        return text(self.header, "Manufacturer") == PHANTOM_MANUFACTURER


def read_studies(paths: Iterable[Path | str]) -> list[Study]:
    """Every study in these files and folders. Files that are not DICOM are passed over."""
    found: dict[str, dict[str, Instance]] = defaultdict(dict)
    for path in walk(paths):
        try:
            instance = Instance.read(path)
        except InvalidDicomError:
            continue
        if study_uid := text(instance.header, "StudyInstanceUID"):
            found[study_uid][instance.uid] = instance
    return [Study(uid, tuple(instances.values())) for uid, instances in found.items()]


def walk(paths: Iterable[Path | str]) -> Iterator[Path]:
    """The files named, and those under the folders named, in a fixed order."""
    for path in map(Path, paths):
        if path.is_dir():
            yield from sorted(file for file in path.rglob("*") if file.is_file())
        elif path.is_file():
            yield path
        else:
            raise InputError(f"{path} does not exist.")


def _age_years(header: Dataset) -> int | None:
    born, seen = day(header, "PatientBirthDate"), day(header, "StudyDate")
    if born and seen and born < seen:
        return seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))
    age = text(header, "PatientAge").upper()
    if age[:-1].isdecimal() and age[-1] in _YEARS_PER_UNIT:
        return int(int(age[:-1]) * _YEARS_PER_UNIT[age[-1]])
    return None
