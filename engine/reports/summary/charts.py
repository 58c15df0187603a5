"""The small charts. Each tells its parts apart by shape, brightness and a label, never by hue alone."""

from collections.abc import Collection, Sequence

import numpy as np
from PIL import Image, ImageDraw

from engine.reports.colours import BLACK, DIM, FAINT, FINDING, GREY, WHITE, Colour
from engine.reports.summary.layout import NOTE, Block, column, paragraph, picture, row
from engine.reports.summary.lettering import font
from engine.risk.estimate import Figure
from engine.terms import Category

_CROWD = (20, 50)  # rows and columns of the thousand women
_DOT = np.pad(np.array([[0, 1, 1, 1, 1, 0], *[[1] * 6] * 4, [0, 1, 1, 1, 1, 0]], np.uint8), ((0, 1), (0, 1)))
_BAR_LEFT, _BAR_WIDTH = 100, 560


def categories(estimate: Category, plausible: Collection[Category]) -> Block:
    """The estimate is filled, and what else it could be is outlined."""
    image, pen = _canvas(4 * 92, 44)
    for place, category in enumerate(Category):
        edge = FINDING if category in plausible else FAINT
        fill, ink = (
            (FINDING, BLACK) if category is estimate else (BLACK, WHITE if category in plausible else GREY)
        )
        pen.rounded_rectangle((92 * place, 2, 92 * place + 84, 38), 6, fill, edge, 2)
        pen.text((92 * place + 42, 29), category, ink, font(24, bold=True), "ms")
    return picture(image)


def against_average(figure: Figure) -> Block:
    """A relative risk beside 1, with a whisker over its range."""
    low, high = figure.range or (figure.value, figure.value)
    per_unit = _BAR_WIDTH / max(2.0, high, figure.value)
    image, pen = _canvas(_BAR_LEFT + _BAR_WIDTH + 4, 64)
    for y, label, value, colour in ((16, "Hers", figure.value, FINDING), (46, "Average", 1.0, DIM)):
        pen.text((0, y), label, GREY, font(NOTE.size), "lm")
        pen.rectangle((_BAR_LEFT, y - 11, _BAR_LEFT + value * per_unit, y + 11), colour)
    if low < high:
        left, right = _BAR_LEFT + low * per_unit, _BAR_LEFT + high * per_unit
        for colour, grow in ((BLACK, 3), (WHITE, 1)):
            pen.rectangle((left, 16 - grow, right, 16 + grow), colour)
            for x in (left, right):
                pen.rectangle((x - grow, 10 - grow, x + grow, 22 + grow), colour)
    return picture(image)


def thousand_women(figure: Figure) -> Block:
    """A dot for each of 1,000 women like her, beside 1,000 of her age."""
    risks = {"like her": (figure.value, FINDING), "of her age": (figure.average, WHITE)}
    crowds = [
        column(paragraph(f"1,000 women {who}", NOTE, 380), picture(_crowd(risk, colour)), gap=2)
        for who, (risk, colour) in risks.items()
        if risk is not None
    ]
    return column(row(*crowds, gap=10), Block(height=4))


def percentile(value: float) -> Block:
    """Her place from 0 to 100, with the top tenth set off."""
    image, pen = _canvas(_BAR_LEFT + _BAR_WIDTH + 16, 58)
    top, here = (_BAR_LEFT + _BAR_WIDTH * share / 100 for share in (90, value))
    pen.text((0, 24), "Rank", GREY, font(NOTE.size), "lm")
    pen.rectangle((_BAR_LEFT, 16, top, 32), FAINT)
    pen.rectangle((top, 16, _BAR_LEFT + _BAR_WIDTH, 32), GREY)
    pen.polygon([(here - 12, 2), (here + 12, 2), (here, 26)], FINDING, BLACK)
    for share in (0, 50, 90):
        pen.text((_BAR_LEFT + _BAR_WIDTH * share / 100, 36), str(share), GREY, font(17), "ma")
    return picture(image)


def curve(
    enhancement_pct: Sequence[float], times_s: Sequence[float] | None, top_pct: float, height: int
) -> Block:
    """Enhancement through the phases, on a scale that all of an exam's curves share.

    Minutes count from the first post-contrast phase, since the time of the injection is not known.
    """
    width, left, right, top, bottom = 200, 52, 190, 10, height - 24
    times = np.array(times_s or range(len(enhancement_pct)), float)
    xs = left + (right - left) * times / (times[-1] or 1)
    ys = bottom - (bottom - top) * np.maximum(enhancement_pct, 0) / top_pct
    large, pen = _canvas(2 * width, 2 * height)  # Pillow smooths no line, so draw at twice the size
    pen.line(np.multiply([left, top, left, bottom, right, bottom], 2).tolist(), DIM, 2)
    points = (2 * np.column_stack([xs, ys])).tolist()
    pen.line(points, FINDING, 5, joint="curve")
    for point in points:
        pen.circle(point, 7, FINDING)
    image = large.reduce(2)
    pen = ImageDraw.Draw(image)
    pen.text((left - 4, top), f"{top_pct:.0f}%", GREY, font(15), "rm")
    pen.text((left - 4, bottom), "0", GREY, font(15), "rm")
    pen.text((left, height), "pre", GREY, font(15), "md")
    later = f"+{(times[-1] - times[1]) / 60:.0f} min" if times_s and len(times) > 2 else "post"
    pen.text((width, height), later, GREY, font(15), "rd")
    return picture(image)


def _crowd(risk: float, colour: Colour) -> Image.Image:
    lit = np.arange(1000).reshape(_CROWD) < round(risk * 1000)
    image = Image.fromarray(np.kron(lit.astype(np.uint8) + 1, _DOT))
    image.putpalette([*BLACK, *FAINT, *colour])
    return image


def _canvas(width: int, height: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (width, height))
    return image, ImageDraw.Draw(image)
