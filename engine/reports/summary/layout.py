"""Text and pictures set in rows and columns, on black."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from PIL import Image

from engine.reports.colours import FINDING, GREY, WHITE, Colour
from engine.reports.summary.lettering import Stamp, stamp, words
from engine.reports.wording import Statement

WIDTH = 1536  # between the margins
_SIDE, _TOP, _BOTTOM = 32, 112, 84  # viewers lay their own text and tools over the top and the bottom


@dataclass(frozen=True)
class Style:
    size: int
    colour: Colour
    bold: bool = False

    def stamp(self, word: str) -> Stamp:
        return stamp(word, self.size, self.bold)


HEADING = Style(30, WHITE, bold=True)
TITLE = Style(23, WHITE, bold=True)
VALUE = Style(42, FINDING, bold=True)
QUIET_VALUE = Style(42, GREY, bold=True)  # darker than a finding, also in greyscale
SMALL_VALUE = Style(26, FINDING, bold=True)
BODY = Style(22, WHITE)
NOTE = Style(19, GREY)


@dataclass(frozen=True)
class Line:
    text: str
    style: Style

    @property
    def width(self) -> int:
        return sum(self.style.stamp(part).advance for part in re.split("( )", self.text))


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
    lines = list(_wrapped(words(text), style, width))
    return Block(
        width, pitch * len(lines), tuple((0, pitch * n, Line(s, style)) for n, s in enumerate(lines))
    )


def flush_right(block: Block, width: int) -> Block:
    return overlay([(width - block.width, 0, block)])


def label(text: str, style: Style) -> Block:
    """One line, no wider than its words."""
    return paragraph(text, style, Line(text, style).width)


def statement(said: Statement, width: int, *, chart: Block = Block(), value: Style = VALUE) -> Block:
    return column(
        paragraph(said.title, TITLE, width),
        paragraph(said.value, value, width),
        chart,
        paragraph(" ".join(said.details), BODY, width),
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
    top = max(_TOP, block.height // 10)  # a tall page is shown smaller, so the tools cover more of it
    page = Image.new("RGB", (WIDTH + 2 * _SIDE, top + block.height + _BOTTOM))
    for x, y, piece in block.pieces:
        if isinstance(piece, Line):
            _write(page, x + _SIDE, y + top, piece)
        else:
            page.paste(piece, (x + _SIDE, y + top))
    return page


def _write(page: Image.Image, x: int, y: int, line: Line) -> None:
    for word in map(line.style.stamp, line.text.split()):
        page.paste(line.style.colour, (x + word.left, y + word.top), word.mask)
        x += word.advance + line.style.stamp(" ").advance


def _wrapped(text: list[str], style: Style, width: int) -> Iterator[str]:
    line: list[str] = []
    used = 0
    for word in text:
        if line and used + style.stamp(word).advance > width:
            yield " ".join(line)
            line, used = [], 0
        line.append(word)
        used += style.stamp(word).advance + style.stamp(" ").advance
    if line:
        yield " ".join(line)
