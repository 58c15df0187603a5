"""DICOM files gathered into studies. Only headers are read here."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.errors import InvalidDicomError
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.uid import MediaStorageDirectoryStorage

from engine.errors import InputError
from engine.version import NAME

PHANTOM_MANUFACTURER = f"{NAME} phantom"
_STUDY_UID = Tag("StudyInstanceUID")
_OLDEST_AGE_YEARS = 110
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
        """A file that breaks off in its header keeps what names it, and is refused if it is decoded."""
        with path.open("rb") as file:
            try:
                return cls(path, pydicom.dcmread(file, stop_before_pixels=True))
            except Exception:  # what pydicom raises depends on the damage
                return cls.read_to_study_uid(path)

    @classmethod
    def read_to_study_uid(cls, path: Path) -> "Instance":
        with path.open("rb") as file:
            return cls(path, read_partial(file, lambda tag, *_: tag > _STUDY_UID))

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

    @classmethod
    def of(cls, uid: str, instances: Iterable[Instance]) -> "Study":
        """Of two objects with one SOP instance UID, the later one counts."""
        return cls(uid, tuple({instance.uid: instance for instance in instances}.values()))

    @cached_property
    def header(self) -> Dataset:
        """The header that speaks for the patient and the study."""
        return self.instances[0].header if self.instances else Dataset()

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


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class StoredStudy:
    """Where a study's files lie, and whose it is by one of their headers."""

    uid: str
    patient_id: str
    birth_date: date | None
    accession_number: str
    date: date | None
    paths: list[Path]
    whole: Study | None = None  # when the index had its headers in hand

    @classmethod
    def of(cls, header: Dataset, paths: list[Path]) -> "StoredStudy":
        return cls(
            uid=text(header, "StudyInstanceUID"),
            patient_id=text(header, "PatientID"),
            birth_date=day(header, "PatientBirthDate"),
            accession_number=text(header, "AccessionNumber"),
            date=day(header, "StudyDate"),
            paths=paths,
        )

    def read(self) -> Study:
        return self.whole or read_study(self.uid, self.paths)


@dataclass(frozen=True)
class Index:
    """Which files belong to which study. Of several it holds no headers, so it stays small for an archive."""

    studies: dict[str, StoredStudy]  # by UID
    damaged: list[Path]  # DICOM files whose header ends before it names a study


def index_studies(paths: Iterable[Path | str]) -> Index:
    """Files that are not DICOM, and DICOMDIRs, are passed over."""
    index, held = Index({}, []), []
    for path in walk(paths):
        may_be_alone = len(index.studies) < 2  # then its whole headers are kept, and not parsed twice
        try:
            instance = Instance.read(path) if may_be_alone else Instance.read_to_study_uid(path)
        except InvalidDicomError:
            continue
        except PermissionError:  # the user can mend that, and the study would be incomplete
            raise
        except Exception:  # what pydicom raises depends on the damage
            index.damaged.append(path)
            continue
        header = instance.header
        if (uid := text(header, "StudyInstanceUID")) in index.studies:
            index.studies[uid].paths.append(path)
        elif uid:
            index.studies[uid] = StoredStudy.of(header, [path])
        elif text(header.file_meta, "MediaStorageSOPClassUID") != MediaStorageDirectoryStorage:
            index.damaged.append(path)
        if uid and may_be_alone:
            held.append(instance)
    if len(index.studies) == 1:
        [(uid, stored)] = index.studies.items()
        index.studies[uid] = replace(stored, whole=Study.of(uid, held))
    return index


def read_study(uid: str, files: Iterable[Path]) -> Study:
    return Study.of(uid, map(Instance.read, files))


def read_studies(paths: Iterable[Path | str]) -> list[Study]:
    """Every study in these files and folders."""
    return [study.read() for study in index_studies(paths).studies.values()]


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
    """By birth date or PatientAge; None when they disagree. A placeholder such as 1900 is ignored."""
    ages = []
    born, seen = day(header, "PatientBirthDate"), day(header, "StudyDate")
    if born and seen:
        ages.append(seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day)))
    if stated := re.fullmatch(r"(\d{1,3}) ?([YMWD]?)", text(header, "PatientAge").upper()):
        ages.append(int(int(stated[1]) * _YEARS_PER_UNIT[stated[2] or "Y"]))
    ages = [age for age in ages if 0 < age < _OLDEST_AGE_YEARS]
    return ages[0] if ages and max(ages) - min(ages) <= 1 else None
