"""Whose study a result belongs to, taken from a header that may be poor or damaged."""

import re

from pydicom import Dataset

from engine.study import day, text

# A PACS matches on these, so they are copied even where they break the standard's rules.
_ALWAYS = (
    "PatientName",
    "PatientID",
    "StudyInstanceUID",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_WHEN_PRESENT = ("IssuerOfPatientID", "StudyDescription")
_TIME = r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?"


def identity(header: Dataset) -> Dataset:
    """The Patient and Study modules. A date, time, sex or age that is not valid is left empty."""
    copy = Dataset()
    for keyword in _ALWAYS + _WHEN_PRESENT:
        if (value := text(header, keyword)) or keyword in _ALWAYS:
            setattr(copy, keyword, value)
    for keyword in ("PatientBirthDate", "StudyDate"):
        found = day(header, keyword)
        setattr(copy, keyword, found.isoformat().replace("-", "") if found else "")
    copy.StudyTime = _matching(_TIME, text(header, "StudyTime").replace(":", ""))
    copy.PatientSex = _matching("[FMO]", text(header, "PatientSex").upper())
    if age := _matching(r"\d{3}[DWMY]", text(header, "PatientAge")):
        copy.PatientAge = age
    return copy


def _matching(pattern: str, value: str) -> str:
    return value if re.fullmatch(pattern, value, re.ASCII) else ""
