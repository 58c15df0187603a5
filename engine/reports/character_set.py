"""Results are in UTF-8, unless that would make her name too long."""

from pathlib import Path

import pydicom
from pydicom import Dataset
from pydicom.charset import python_encoding
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from engine.reports.items import UTF_8
from engine.study import text

_MOST_BYTES = 64  # the standard counts a name's characters, but validators and databases count its bytes
_IN_ASCII = str.maketrans(
    {"–": "-", "—": "-", "−": "-", "×": "x", "≥": ">=", "≤": "<=", "±": "+/-", "²": "2", "…": "..."}
)


def character_set_for(header: Dataset) -> str:
    """A Cyrillic, Greek or Thai letter takes one byte in the source's own set, and two or three in UTF-8."""
    own = text(header, "SpecificCharacterSet")
    outgrown = len(text(header, "PatientName").encode()) > _MOST_BYTES
    return own if outgrown and own.startswith("ISO_IR") and own in python_encoding else UTF_8


def transcode(path: Path, character_set: str) -> None:
    """Rewrite a UTF-8 file in another character set."""
    dataset, codec = pydicom.dcmread(path), python_encoding[character_set]
    for element in dataset.iterall():
        if element.VR in CUSTOMIZABLE_CHARSET_VR and element.VM == 1:
            element.value = str(element.value).translate(_IN_ASCII).encode(codec, "replace").decode(codec)
    dataset.SpecificCharacterSet = character_set
    dataset.save_as(path)
