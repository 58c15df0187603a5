"""Whose study a result belongs to, taken from a header that may be poor or damaged."""

import re

from pydicom import Dataset

from engine.reports.character_set import MOST_BYTES, character_set_for, fits
from engine.study import day, text

# A PACS files a result by these, so they are copied even where they break the standard's rules.
_KEYS = ("PatientName", "PatientID", "IssuerOfPatientID", "StudyInstanceUID", "AccessionNumber")
_PLAIN = r"[^\\\x00-\x1f\x7f-\x9f]*"
_FORMS = {
    "StudyID": _PLAIN,
    "StudyDescription": _PLAIN,
    "ReferringPhysicianName": rf"(?!(.*\^){{5}}){_PLAIN}",
    "StudyTime": r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?",
    "PatientSex": "[FMO]",
    "PatientAge": r"\d{3}[DWMY]",
}
_SURPLUS_CARETS = re.compile(r"^((?:[^^=]*\^){4}[^^=]*)\^+$")  # empty parts past a name's five, as HL7 leaves
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription", "PatientAge")
_YEARS = range(1000, 3000)  # 00010101 and 99991231 are placeholders, which validators reject


def identity(header: Dataset) -> dict[str, str]:
    """The Patient and Study modules, by keyword. Except for the keys, what is not valid is left empty."""
    found = {keyword: text(header, keyword) for keyword in (*_KEYS, *_FORMS)}
    found["StudyTime"] = found["StudyTime"].replace(":", "")
    found["PatientSex"] = found["PatientSex"].upper()
    found["PatientName"] = _SURPLUS_CARETS.sub(r"\1", found["PatientName"])
    character_set = character_set_for(header)
    for keyword, pattern in _FORMS.items():
        too_long = keyword in MOST_BYTES and not fits(header, keyword, character_set)
        if too_long or not re.fullmatch(pattern, found[keyword], re.ASCII):
            found[keyword] = ""
    for keyword in ("PatientBirthDate", "StudyDate"):
        date = day(header, keyword)
        found[keyword] = f"{date:%Y%m%d}" if date and date.year in _YEARS else ""
    return {keyword: value for keyword, value in found.items() if value or keyword not in _OPTIONAL}
