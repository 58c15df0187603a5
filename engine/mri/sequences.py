"""What one header says of an MR image: which part of the body, and whether it can be a dynamic phase.

Descriptions are free text, so a word counts only where it stands alone, and physics comes before words.
"""

import re
from collections.abc import Iterable

from pydicom import Dataset, uid

from engine.study import numbers, text, values
from engine.terms import Side

_MR_IMAGES = (uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)
_LONGEST_T1_ECHO_MS = 30


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.IGNORECASE)


_NOT_A_PHASE = {
    "a subtraction": _words(r"s?subs?|s?subtract\w*|\)-\("),
    "a projection or reformat": _words(r"mips?|pjn|projection|mpr|reformat\w*|screen save"),
    "a localizer": _words(r"loc|locali[sz]\w*|locator|scout|survey|calibration"),
    "a diffusion image": _words(r"e?dwi|diff|diffusion|d?adc|dti|tracew?"),
    "a computed map": _words(r"(?<=[:\\])\s*(?:ser|pe\d+)|(?:field)?map|ttp|wash.?(?:in|out)"),
    "not T1-weighted": _words(r"t2w?|t2fse\w*|stir|tirm"),
}
_WATER_TYPES = {"W", "WATER"}
_NOT_WATER_TYPES = {"F", "FAT", "IP", "IN_PHASE", "OP", "OPP_PHASE", "OUT_PHASE"}
_NOT_WATER = re.compile(r"(?:^|: ?)(?:fat|inphase|outphase|ip|op):|_(?:f|in|opp)$", re.IGNORECASE)
_FAT_SETTING = _words(r"s?fs|we|fat")
_FAT_SATURATED = _words(r"fs|fat.?sat\w*|spair|spir|water|e?thrive")
_UNSATURATED = _words(r"(?:non?|not|without).?(?:fs|fat.?sat\w*)|nfs")
_CONTRAST = _words(r"post|gad|gd|ce|\+ ?c|c\+")
_IMPLANT = _words(r"sili[ck]on\w*|implant\w*")
_NO_IMPLANT = _words(r"(?:non?|without|w/?o).?implant\w*")
_BREAST = _words(
    r"[a-z]{0,9}breas\w*|mamma\w*|mammo\w*|mamas?|seins?|brust|borst|mrm|vibrant|bliss|dyn?a?views"
)
_ORGAN = _words(
    r"liver|hepat\w*|leber|prostat\w*|brain|pituitary|kidneys?|renal|pancreas|mrcp|rectum|uterus|cervix"
    r"|bladder|heart|cardiac|knee|shoulder|hip|wrist|ankle|foot|hand|elbow|orbits?"
)
_REGION = _words(r"abd|abdomen\w*|pelvis|head|neck|[ctl]?spine|extremity")


def is_mr_image(header: Dataset) -> bool:
    return text(header, "SOPClassUID") in _MR_IMAGES


def frame_type(header: Dataset) -> str:
    return text(header, "FrameType") or text(header, "ImageType")


def why_unused(header: Dataset) -> str | None:
    """Why this image or frame cannot be a phase of a dynamic T1 series; None when it can."""
    if not is_mr_image(header) or numbers(header, "SamplesPerPixel") not in ((), (1,)):
        return "not an MR image"
    kind = frame_type(header)
    if {"P", "PHASE", "REAL", "IMAGINARY"} & {*kind.split("\\"), text(header, "ComplexImageComponent")}:
        return "not a magnitude image"
    if reason := why_described_as_unused(f"{kind}\\ {text(header, 'SeriesDescription')}"):
        return reason
    if "EP" in values(header, "ScanningSequence") or text(header, "EchoPlanarPulseSequence") == "YES":
        return "a diffusion image"
    return "not T1-weighted" if echo_time_ms(header) > _LONGEST_T1_ECHO_MS else None


def why_described_as_unused(description: str) -> str | None:
    return next((reason for reason, words in _NOT_A_PHASE.items() if words.search(description)), None)


def echo_time_ms(header: Dataset) -> float:
    """0 when it is not recorded."""
    return (*numbers(header, "EchoTime"), *numbers(header, "EffectiveEchoTime"), 0.0)[0]


def dixon_part(header: Dataset) -> str:
    """Which of a Dixon sequence's images this is; empty for the water image and for other sequences."""
    kinds = _NOT_WATER_TYPES & _types(header)
    named = _NOT_WATER.search(text(header, "SeriesDescription"))
    return min(kinds, default=named[0].upper() if named else "")


def fat_setting(header: Dataset) -> bool | None:
    """True for recorded fat saturation or a water image; False if the description denies it."""
    if _UNSATURATED.search(text(header, "SeriesDescription")):
        return False
    recorded = f"{text(header, 'ScanOptions')} {text(header, 'SpectrallySelectedSuppression')}"
    return True if _FAT_SETTING.search(recorded) or _WATER_TYPES & _types(header) else None


def says_fat_saturated(header: Dataset) -> bool:
    """False is no evidence: the pixels then decide."""
    setting = fat_setting(header)
    return bool(_FAT_SATURATED.search(text(header, "SeriesDescription"))) if setting is None else setting


def says_contrast(header: Dataset) -> bool:
    """Unreliable both ways: it only chooses the wording of a refusal."""
    agent = text(header, "ContrastBolusAgent").lower()
    return agent not in ("", "no", "none") or bool(_CONTRAST.search(text(header, "SeriesDescription")))


def says_implant(header: Dataset) -> bool:
    """Few scanners record an implant, but a woman who has one usually gets a silicone series."""
    study = _NO_IMPLANT.sub("", text(header, "StudyDescription"))
    described = _IMPLANT.search(f"{study} {text(header, 'SeriesDescription')}")
    return text(header, "BreastImplantPresent") == "YES" or bool(described)


def said_side(header: Dataset) -> Side | None:
    letter = text(header, "ImageLaterality") or text(header, "Laterality")
    return next((side for side in Side if side.letter == letter), None)


def is_prone(header: Dataset) -> bool:
    return text(header, "PatientPosition") in ("FFP", "HFP")


def is_supine(header: Dataset) -> bool:
    return text(header, "PatientPosition") in ("FFS", "HFS")


def names_the_breast(headers: Iterable[Dataset]) -> bool | None:
    """True for the breast, False for another part of the body, None for neither or both."""
    parts, studies, others, prone = [], [], [], False
    for header in headers:
        prone |= is_prone(header)
        parts.append(text(header, "BodyPartExamined"))
        parts += [text(code, "CodeMeaning") for code in header.get("AnatomicRegionSequence") or ()]
        studies += [text(header, keyword) for keyword in ("StudyDescription", "ReceiveCoilName")]
        others += [text(header, keyword) for keyword in ("ProtocolName", "SeriesDescription")]
    part, study, other = (" ".join(said) for said in (parts, parts + studies, others))
    if _ORGAN.search(part) and not _BREAST.search(study if prone else part):
        return False
    # Sequences are borrowed between protocols, so their names count only when nothing else speaks.
    for said in (study, other):
        breast, elsewhere = bool(_BREAST.search(said)), bool(_ORGAN.search(said) or _REGION.search(said))
        if breast or elsewhere:
            return None if elsewhere and (breast or prone) else breast
    return None


def _types(header: Dataset) -> set[str]:
    return set(values(header, "FrameType") or values(header, "ImageType"))
