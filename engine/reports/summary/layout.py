"""Text and pictures set in rows and columns, on black."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

from engine.reports.colours import FINDING, GREY, WHITE, Colour
from engine.reports.summary.lettering import font, words
from engine.reports.wording import Statement

WIDTH = 1536  # between the margins
_SIDE, _TOP, _BOTTOM = 32, 112, 84  # viewers lay their own text and tools over the top and the bottom


@dataclass(frozen=True)
class Style:
    size: int
    colour: Colour
    bold: bool = False


HEADING = Style(30, WHITE, bold=True)
TITLE = Style(23, WHITE, bold=True)
VALUE = Style(42, FINDING, bold=True)
QUIET_VALUE = Style(42, WHITE, bold=True)
SMALL_VALUE = Style(26, FINDING, bold=True)
BODY = Style(22, WHITE)
NOTE = Style(19, GREY)


@dataclass(frozen=True)
class Line:
    text: str
    style: Style


@dataclass(frozen=True)
class Block:
    """A rectangle and what stands in it, at (x, y). Nothing is drawn until the page is rendered."""

    width: int = 0
    height: int = 0
    pieces: tuple[tuple[int, int, Image.Image | Line], ...] = ()


def picture(image: Image.Image) -> Block:
    return Block(image.width, image.height, ((0, 0, image),))


def paragraph(text: str, style: Style, width: int) -> Block:
    pitch = round(style.size * 1.3)
    lines = list(_wrapped(words(text), font(style.size, style.bold), width))
    return Block(
        width, pitch * len(lines), tuple((0, pitch * n, Line(s, style)) for n, s in enumerate(lines))
    )


def statement(said: Statement, width: int, *, chart: Block = Block(), value: Style = VALUE) -> Block:
    return column(
        paragraph(said.title, TITLE, width),
        paragraph(said.value, value, width),
        chart,
        *(paragraph(detail, BODY, width) for detail in said.details),
        paragraph(said.method, NOTE, width),
        gap=4,
    )


def column(*blocks: Block, gap: int = 0) -> Block:
    placed, y = [], 0
    for block in blocks:
        if block.height:
            placed.append((0, y, block))
            y += block.height + gap
    return overlay(placed)


def row(*blocks: Block, gap: int = 0) -> Block:
    placed, x = [], 0
    for block in blocks:
        if block.width:
            placed.append((x, 0, block))
            x += block.width + gap
    return overlay(placed)


def overlay(placed: Iterable[tuple[int, int, Block]]) -> Block:
    """Blocks at given places, the later ones on top."""
    placed = list(placed)
    return Block(
        max((x + block.width for x, _, block in placed), default=0),
        max((y + block.height for _, y, block in placed), default=0),
        tuple((x + dx, y + dy, piece) for x, y, block in placed for dx, dy, piece in block.pieces),
    )


def render(block: Block) -> Image.Image:
    page = Image.new("RGB", (WIDTH + 2 * _SIDE, _TOP + block.height + _BOTTOM))
    pen = ImageDraw.Draw(page)
    for x, y, piece in block.pieces:
        at = (x + _SIDE, y + _TOP)
        if isinstance(piece, Line):
            pen.text(at, piece.text, piece.style.colour, font(piece.style.size, piece.style.bold))
        else:
            page.paste(piece, at)
    return page


def _wrapped(text: list[str], face: ImageFont.FreeTypeFont, width: int) -> Iterator[str]:
    line: list[str] = []
    used, space = 0.0, face.getlength(" ")
    for word in text:
        length = face.getlength(word)
        if line and used + length > width:
            yield " ".join(line)
            line, used = [], 0.0
        line.append(word)
        used += length + space
    if line:
        yield " ".join(line)
