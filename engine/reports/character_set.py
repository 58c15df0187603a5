"""Results are in UTF-8, unless that would make her name or another copied text too long."""

from collections.abc import Sequence
from pathlib import Path

import pydicom
from pydicom import Dataset
from pydicom.charset import convert_encodings, default_encoding, encode_string, python_encoding
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from engine.reports.items import UTF_8
from engine.study import text

# The standard counts characters, but validators and databases count bytes. The most important is first.
MOST_BYTES = {
    "PatientName": 64,
    "PatientID": 64,
    "IssuerOfPatientID": 64,
    "AccessionNumber": 16,
    "StudyID": 16,
    "StudyDescription": 64,
    "ReferringPhysicianName": 64,
}
_STAND_INS = {"–": "-", "—": "-", "−": "-", "×": "x", "≥": ">=", "≤": "<=", "±": "+/-", "²": "2", "…": "..."}


def character_set_for(header: Dataset) -> str:
    """A Cyrillic, Greek or Thai letter takes one byte in the source's own set, and two or three in UTF-8."""
    own = text(header, "SpecificCharacterSet")
    if not own or any(term not in python_encoding for term in own.split("\\")):
        return UTF_8
    return max(UTF_8, own, key=lambda candidate: [fits(header, keyword, candidate) for keyword in MOST_BYTES])


def fits(header: Dataset, keyword: str, character_set: str) -> bool:
    value, codecs = text(header, keyword), _codecs(character_set)
    return _writable(value, codecs) == value and len(encode_string(value, codecs)) <= MOST_BYTES[keyword]


def transcode(path: Path, character_set: str) -> None:
    """Rewrite a UTF-8 file in another character set."""
    dataset, codecs = pydicom.dcmread(path), _codecs(character_set)
    for element in dataset.iterall():
        if element.VR in CUSTOMIZABLE_CHARSET_VR and element.VM == 1:
            element.value = _writable(str(element.value), codecs)
    dataset.SpecificCharacterSet = character_set
    dataset.save_as(path)


def _codecs(character_set: str) -> list[str]:
    return convert_encodings(character_set.split("\\"))


def _writable(words: str, codecs: Sequence[str]) -> str:
    """With a stand-in for each character that the set lacks. pydicom's default codec is wider than ASCII."""
    declared = ["ascii", *(codec for codec in codecs if codec != default_encoding)]
    return "".join(
        letter if any(letter.encode(codec, "ignore") for codec in declared) else _STAND_INS.get(letter, "?")
        for letter in words
    )
