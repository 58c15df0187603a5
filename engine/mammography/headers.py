"""What one header says of its view, side, spacing and orientation, wherever the vendor put it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pydicom import Dataset, Sequence, uid

from engine.study import numbers, text, values
from engine.terms import Side

# CID 4014 and CID 4015 of DICOM PS3.16, by SNOMED CT code and by the older SRT or SNM3 code.
_VIEW_CODES = {
    "CC": ("399162004", "R-10242"),
    "MLO": ("399368009", "R-10226"),
    "ML": ("399260004", "R-10224"),
    "LM": ("399352003", "R-10228"),
    "LMO": ("399099002", "R-10230"),
    "FB": ("399196006", "R-10244"),
    "SIO": ("399188001", "R-102D0"),
    "ISO": ("441555000", "R-40AAA"),
    "XCC": ("399265009", "R-102CF"),
    "XCCL": ("399192008", "R-1024A", "Y-X1770"),
    "XCCM": ("399101009", "R-1024B", "Y-X1771"),
    "SPECIMEN": ("127457009", "G-8310"),
}
_MODIFIER_CODES = {
    "ID": ("399209000", "R-102D5"),
    "M": ("399163009", "R-102D6"),
    "S": ("399055006", "R-102D7"),
    "CV": ("399161006", "R-102D2"),
    "AT": ("399011000", "R-102D1"),
    "TAN": ("399110001", "R-102C2"),
    "RL": ("399197002", "R-102D3"),
    "RM": ("399226006", "R-102D4"),
    "RI": ("414493004", "R-102CA"),
    "RS": ("415670009", "R-102C9"),
    "AC": ("441752004", "P2-00161"),
    "AX": ("442580003", "R-40AB2"),
    "IMF": ("442593008", "R-40ABE"),
    "NP": ("442581004", "R-40AB3"),
}
# The ACR's labels, such as "L CC", "RMLO", "LMCC" (magnified) and "R MLO ID" (implant displaced).
_LABEL = re.compile(
    r"\b[LR]?(?P<before>[MS]{0,2})(?P<view>XCC[LM]?|CC|MLO|LMO|ML|LM|FB|SIO|CV)"
    r"(?: ?(?P<after>ID|CV|AT|TAN|R[LMIS]|AC|AX|IMF|NP))?\b"
)
_SPELLED_VIEWS = {
    r"CRANIO ?CAUDAL": "CC",
    r"MEDIO ?LATERAL OBLIQUE": "MLO",
    r"(?<!X)CC(?=.*\bEXAG)": "XCC",
    r"(\bEXAG.*)(?<!X)CC": r"\1XCC",
}
_SIDE_WORD = re.compile(r"\b(?:([LR])(?:[MS]{0,2}(?:XCC[LM]?|CC|MLO)\w*)?|(L)EFT|(R)IGHT)\b")
# In order of trust. Fujifilm writes the view only in the processing description, (0018,1400).
_LABELLED = ("ViewPosition", "AcquisitionDeviceProcessingDescription", "SeriesDescription")
_SPACINGS = ("ImagerPixelSpacing", "PixelSpacing", "NominalScannedPixelSpacing")
_SIDES = {side.letter: side for side in Side}


@dataclass(frozen=True)
class Spacing:
    mm: tuple[float, float]  # down, across
    source: str  # the attribute's keyword


@dataclass(frozen=True, kw_only=True)
class Turn:
    """What brings stored pixels upright with the chest wall at the left. The flips come first."""

    flip_rows: bool = False
    flip_columns: bool = False
    transposed: bool = False


def words(header: Dataset, keyword: str) -> str:
    """An attribute in capitals, with one space for each run of punctuation."""
    return re.sub(r"[\W_]+", " ", text(header, keyword).upper())


def items(header: Dataset, keyword: str) -> Iterator[Dataset]:
    """A sequence's items; none when it is absent or malformed."""
    return (item for value in values(header, keyword) if isinstance(value, Sequence) for item in value)


def labels(header: Dataset) -> str:
    """The words of every text that may name the view."""
    return " | ".join(_labelled_texts(header))


def view_label(header: Dataset) -> str | None:
    """The ACR's abbreviation of the view, from the coded view or else from the first text that names one."""
    for item in items(header, "ViewCodeSequence"):
        if label := _lookup(item, _VIEW_CODES):
            return label
    for source in _labelled_texts(header):
        named = {match["view"] for match in _LABEL.finditer(source)}
        if len(named) == 1:
            return named.pop()
    return None


def modifiers(header: Dataset) -> set[str]:
    """The ACR's abbreviations of the view's modifiers, from the codes and the texts alike."""
    # A modifier belongs inside the view's item, but some units code it as the view, or beside it.
    views = list(items(header, "ViewCodeSequence"))
    coded = [item for holder in (header, *views) for item in items(holder, "ViewModifierCodeSequence")]
    found = {_lookup(item, _MODIFIER_CODES) for item in (*views, *coded)}
    for source in _labelled_texts(header):
        for match in _LABEL.finditer(source):
            found.update(match["before"], [match["after"], match["view"]])
    return {name for name in _MODIFIER_CODES if name in found}


def side(header: Dataset) -> Side | None:
    for keyword in ("ImageLaterality", "Laterality"):
        if letter := text(header, keyword).upper():
            return _SIDES.get(letter)
    for source in _labelled_texts(header):
        letters = {"".join(groups) for groups in _SIDE_WORD.findall(source)}
        if len(letters) == 1:
            return _SIDES[letters.pop()]
    return None


def spacing(header: Dataset) -> Spacing | None:
    for keyword in _SPACINGS:
        found = numbers(header, keyword)
        if len(found) in (1, 2) and all(0.005 <= mm <= 5 for mm in found):
            return Spacing((found[0], found[-1]), keyword)
    return None


def usual_turn(breast: Side) -> Turn:
    """Mammograms hang back to back, with the armpit at the top."""
    return Turn(flip_columns=breast is Side.RIGHT)


def turn(header: Dataset, breast: Side) -> Turn:
    """By PatientOrientation, whose two values give the directions to the right and down."""
    directions = text(header, "PatientOrientation").upper().split("\\")
    if len(directions) != 2 or sum(way.startswith(("A", "P")) for way in directions) != 1:
        return usual_turn(breast)
    transposed = directions[1].startswith(("A", "P"))
    outward, along = directions[::-1] if transposed else directions
    backward = outward.startswith("P")
    upward = "H" in along or ("F" not in along and breast.letter in along)
    if transposed:
        return Turn(flip_rows=backward, flip_columns=upward, transposed=True)
    return Turn(flip_rows=upward, flip_columns=backward)


def is_oblique_of_other_breast(header: Dataset, breast: Side) -> bool:
    """An MLO image runs from the armpit to the feet and the midline, so its orientation tells the side."""
    directions = text(header, "PatientOrientation").upper().split("\\")
    return any(set(way) in ({"F", breast.letter}, {"H", breast.other.letter}) for way in directions)


def is_raw(header: Dataset) -> bool:
    return (
        text(header, "SOPClassUID") == uid.DigitalMammographyXRayImageStorageForProcessing
        or words(header, "PresentationIntentType") == "FOR PROCESSING"
    )


def steps_from_original(header: Dataset) -> int:
    """Workstations and CAD programs save their pictures under the view's labels, as secondary images."""
    is_capture = text(header, "SOPClassUID").startswith(uid.SecondaryCaptureImageStorage)
    return is_capture + ("SECONDARY" in words(header, "ImageType"))


def is_film(header: Dataset) -> bool:
    return text(header, "ConversionType") == "DF" or text(header, "DetectorType") == "FILM"


def device(header: Dataset) -> str:
    """A unit's raw images get our flavor and not the vendor's, so they count as another device."""
    name = f"{text(header, 'Manufacturer')} {text(header, 'ManufacturerModelName')}".strip() or "unknown"
    return f"{name} (raw)" if is_raw(header) else name


def _lookup(item: Dataset, codes: Mapping[str, tuple[str, ...]]) -> str | None:
    code = text(item, "CodeValue").upper()
    return next((label for label, known in codes.items() if code in known), None)


def _labelled_texts(header: Dataset) -> Iterator[str]:
    for keyword in _LABELLED:
        source = words(header, keyword)
        for spelled, label in _SPELLED_VIEWS.items():
            source = re.sub(spelled, label, source)
        yield source
