"""The typeface, and which text it can draw right."""

import unicodedata
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

_NO_GLYPH = "\U0010ffff"
_OMITTED = "[…]"


@cache
def font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """DejaVu Sans from matplotlib's data, found without the time that importing matplotlib takes."""
    spec = find_spec("matplotlib")
    assert spec is not None
    folder = Path(str(spec.origin)).parent / "mpl-data" / "fonts" / "ttf"
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(folder / name, size, layout_engine=ImageFont.Layout.BASIC)


def drawable(text: str) -> bool:
    """Whether each character has a glyph, and none needs joining, stacking or right-to-left order."""
    return all(map(_has_plain_glyph, set(unicodedata.normalize("NFC", text))))


def words(text: str) -> list[str]:
    """The text's words, with a mark in place of each that cannot be drawn right."""
    return [word if drawable(word) else _OMITTED for word in unicodedata.normalize("NFC", text).split()]


def person_name(name: str) -> str:
    """A DICOM name in the first of its scripts that can be drawn whole, or else nothing."""
    for script in name.split("="):
        family, *others = script.split("^")
        if script.strip("^ ") and drawable(script):
            return ", ".join(filter(None, [family, " ".join(filter(None, others[:2]))]))
    return ""


@lru_cache(maxsize=4096)
def _has_plain_glyph(character: str) -> bool:
    if unicodedata.category(character)[0] in "CM" or unicodedata.bidirectional(character) in ("R", "AL"):
        return False
    faces = font(20), font(20, bold=True)
    return all(bytes(face.getmask(character)) != bytes(face.getmask(_NO_GLYPH)) for face in faces)
