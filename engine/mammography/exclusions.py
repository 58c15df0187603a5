"""Which objects are mammograms, and which of those are something other than a standard 2D view."""

import re
from enum import StrEnum

from pydicom import Dataset, uid

from engine.mammography import headers
from engine.study import numbers, text

MAX_MAGNIFICATION = 1.2

_TOMOSYNTHESIS_CLASSES = (
    uid.BreastTomosynthesisImageStorage,
    uid.BreastProjectionXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForProcessing,
)
_MAMMOGRAPHY_CLASSES = (
    uid.DigitalMammographyXRayImageStorageForPresentation,
    uid.DigitalMammographyXRayImageStorageForProcessing,
    *_TOMOSYNTHESIS_CLASSES,
)


class Exclusion(StrEnum):
    """Why an object cannot be a standard view, in the report's words."""

    NOT_A_MAMMOGRAM = "Not a mammogram image"
    DAMAGED = "The file breaks off before its image"
    QUALITY_CONTROL = "Quality-control image"
    SPECIMEN = "Specimen image"
    BIOPSY = "Biopsy image"
    CONTRAST = "Contrast-enhanced image"
    MAGNIFIED = "Magnified view"
    SPOT = "Spot compression view"
    SYNTHETIC = "Synthetic 2D image"
    TOMOSYNTHESIS = "Tomosynthesis"
    SCREENSHOT = "Colour image or screenshot"
    ROLLED = "Rolled view"
    CLEAVAGE = "Cleavage view"
    EXTRA = "Additional view of part of the breast"


NOT_SCREENING = frozenset(
    Exclusion[name] for name in ("QUALITY_CONTROL", "SPECIMEN", "BIOPSY", "CONTRAST", "MAGNIFIED", "SPOT")
)

# Whole words of ImageType (PS3.3 C.8.11.7.1.4) and of the view's texts, with the vendors' trade names.
_WORDS = {
    Exclusion.QUALITY_CONTROL: r"QC|QUALITY CONTROL|FLAT ?FIELD",
    Exclusion.SPECIMEN: r"SPECIMEN",
    Exclusion.BIOPSY: r"STEREO\w*|(PRE|POST)(FIRE|BIOPSY|MARKER)|BIOPSY|TOMO SCOUT",
    Exclusion.CONTRAST: r"(PRE|POST) CONTRAST|(LOW|HIGH) ENERGY|RECOMBINED|SUBTRACTION|ADDITION|CE[SD]?M",
    Exclusion.MAGNIFIED: r"MAG|MAGNIF\w+",
    Exclusion.SPOT: r"SPOT",
    Exclusion.SYNTHETIC: r"GENERATED 2D|SYNTH\w*|[CS] ?VIEW|V ?PREVIEW|(INTELLIGENT|INSIGHT) ?2D",
    Exclusion.TOMOSYNTHESIS: r"TOMOSYNTHESIS|DBT|TOMO(?! 2D)",  # TOMO_2D is the plain exposure of a pair
    Exclusion.SCREENSHOT: r"SCREEN ?(SAVE|SHOT)",
    Exclusion.ROLLED: r"ROLLED",
    Exclusion.CLEAVAGE: r"CLEAVAGE",
}
_IMPLANT = re.compile(r"(?<!\bNO )(?<!\bNON )(?<!\bW O )(?<!\bWO )(?<!\bWITHOUT )\bIMPLANTS?\b|EKLUND")
_MODIFIERS = {
    "M": Exclusion.MAGNIFIED,
    "S": Exclusion.SPOT,
    "CV": Exclusion.CLEAVAGE,
    **dict.fromkeys(("RL", "RM", "RI", "RS"), Exclusion.ROLLED),
    **dict.fromkeys(("AT", "TAN", "AC", "AX", "IMF", "NP"), Exclusion.EXTRA),
}


def is_mammogram(header: Dataset) -> bool:
    """Whether this is an X-ray image of the breast, of any kind: tomosynthesis and spot views count."""
    if text(header, "SOPClassUID") in _MAMMOGRAPHY_CLASSES:
        return True
    modality = text(header, "Modality").upper()
    of_breast = headers.words(header, "BodyPartExamined") == "BREAST"
    if modality == "CT":
        return of_breast and Exclusion.TOMOSYNTHESIS in _named(header)
    if modality in ("CR", "DX", "RG"):
        return of_breast or text(header, "ViewPosition") in ("CC", "MLO")
    return modality == "MG" and "Rows" in header


def exclusion(header: Dataset) -> Exclusion | None:
    """The first that applies, so a spot view taken by tomosynthesis counts as a spot view."""
    if not is_mammogram(header):
        return Exclusion.NOT_A_MAMMOGRAM
    found = _named(header) | {_MODIFIERS.get(name) for name in headers.modifiers(header)}
    paddle = headers.words(header, "PaddleDescription")
    marks = {
        Exclusion.DAMAGED: "Rows" not in header,
        Exclusion.QUALITY_CONTROL: text(header, "QualityControlImage") == "YES",
        Exclusion.SPECIMEN: "SPECIMEN" in (headers.view_label(header), text(header, "ViewPosition")),
        Exclusion.CONTRAST: _has_contrast_agent(header),
        Exclusion.MAGNIFIED: _is_magnified(header, paddle),
        Exclusion.SPOT: "SPOT" in paddle,
        Exclusion.TOMOSYNTHESIS: _is_stack(header),
        Exclusion.SCREENSHOT: text(header, "PhotometricInterpretation").startswith(("RGB", "YBR", "PALETTE")),
    }
    return next((kind for kind in Exclusion if kind in found or marks.get(kind)), None)


def shows_implant(header: Dataset) -> bool:
    return (
        text(header, "BreastImplantPresent").upper() == "YES"
        or "ID" in headers.modifiers(header)
        or bool(_IMPLANT.search(headers.labels(header)))
    )


def is_marked_as_tile(header: Dataset) -> bool:
    return text(header, "PartialView") == "YES" or any(headers.items(header, "PartialViewCodeSequence"))


def _named(header: Dataset) -> set[Exclusion]:
    described = f"{headers.words(header, 'ImageType')} | {headers.words(header, 'SeriesDescription')}"
    labelled = f"{described} | {headers.labels(header)}"
    # The processing menu of a combined exposure may name tomosynthesis on its plain image too.
    return {
        kind
        for kind, pattern in _WORDS.items()
        if re.search(rf"\b({pattern})\b", described if kind is Exclusion.TOMOSYNTHESIS else labelled)
    }


def _has_contrast_agent(header: Dataset) -> bool:
    named = headers.words(header, "ContrastBolusAgent") not in ("", "NO", "NONE")
    return named or any(headers.items(header, "ContrastBolusAgentSequence"))


def _is_magnified(header: Dataset, paddle: str) -> bool:
    return bool(re.search(r"(?<!I)MAG", paddle)) or _magnification(header) > MAX_MAGNIFICATION


def _magnification(header: Dataset) -> float:
    if stated := numbers(header, "EstimatedRadiographicMagnificationFactor"):
        return stated[0]
    to_detector, to_breast = (numbers(header, f"DistanceSourceTo{end}") for end in ("Detector", "Patient"))
    return to_detector[0] / to_breast[0] if to_detector and to_breast and to_breast[0] > 0 else 1.0


def _is_stack(header: Dataset) -> bool:
    return (
        text(header, "SOPClassUID") in (*_TOMOSYNTHESIS_CLASSES, uid.CTImageStorage)
        or max(numbers(header, "NumberOfFrames"), default=1) > 1
        or text(header, "VolumetricProperties") == "VOLUME"  # slices stored one by one, as mammograms
    )
