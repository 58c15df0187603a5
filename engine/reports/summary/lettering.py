"""The typeface, and which text it can draw right."""

import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

_NO_GLYPH = "\U0010ffff"
_UNDECODED = "\ufffd"
_OMITTED = "[…]"


@dataclass(frozen=True)
class Stamp:
    """A word's ink, and where that starts from the pen."""

    mask: Image.Image
    left: int
    top: int
    advance: int


@cache
def font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """DejaVu Sans from matplotlib's data, found without the time that importing matplotlib takes."""
    spec = find_spec("matplotlib")
    assert spec is not None
    folder = Path(str(spec.origin)).parent / "mpl-data" / "fonts" / "ttf"
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(folder / name, size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=4096)
def stamp(word: str, size: int, bold: bool) -> Stamp:
    """Most words are on every page, and setting them again would take longer than all the rest."""
    face = font(size, bold)
    left, top, right, bottom = map(int, face.getbbox(word))
    mask = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(mask).text((-left, -top), word, 255, face)
    return Stamp(mask, left, top, round(face.getlength(word)))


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
    if character == _UNDECODED:
        return False
    faces = font(20), font(20, bold=True)
    return all(bytes(face.getmask(character)) != bytes(face.getmask(_NO_GLYPH)) for face in faces)
