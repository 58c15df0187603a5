"""A mammogram's part of the page: the four views beside density, risk and texture."""

import numpy as np
from PIL import Image

from engine.findings import Findings
from engine.mammography.findings import Mammogram, Projection, View, ViewDensity
from engine.reports import wording
from engine.reports.summary import anatomy, charts
from engine.reports.summary.layout import (
    BODY,
    NOTE,
    SMALL_VALUE,
    TITLE,
    WIDTH,
    Block,
    column,
    flush_right,
    label,
    overlay,
    paragraph,
    picture,
    row,
    statement,
)
from engine.terms import Side

_CELL_WIDTH, _CELL_HEIGHT = 320, 400
_GAP = 48
_LEGEND = "The outlines are dense tissue, not lesions."
_TEXT_WIDTH = WIDTH - 2 * _CELL_WIDTH - _GAP


def body(findings: Findings, mammogram: Mammogram) -> Block:
    """Each kind of figure has one chart. Further absolute risks stand under the views."""
    risk, texture = findings.risk, findings.texture
    scale = charts.categories(mammogram.category, mammogram.plausible_categories)
    beside = [statement(wording.density(mammogram, risk), _TEXT_WIDTH, chart=scale)]
    under = [_hanging(mammogram)]
    if risk and (figure := risk.relative):
        beside.append(
            statement(wording.relative_risk(risk, figure), _TEXT_WIDTH, chart=charts.against_average(figure))
        )
    for place, (concept, figure) in enumerate(wording.absolute_risks(risk).items() if risk else ()):
        said = wording.absolute_risk(concept, figure)
        if place == 0:
            beside.append(statement(said, _TEXT_WIDTH, chart=charts.thousand_women(figure)))
        else:
            under.append(statement(said, 2 * _CELL_WIDTH, value=SMALL_VALUE))
    if texture:
        rank = Block() if texture.percentile is None else charts.percentile(texture.percentile)
        standing = paragraph(wording.standing(texture.model), BODY, _TEXT_WIDTH)
        beside.append(column(statement(wording.texture(texture), _TEXT_WIDTH, chart=rank), standing, gap=4))
    return row(column(*under, gap=22), column(*beside, gap=22), gap=_GAP)


def _hanging(mammogram: Mammogram) -> Block:
    """Back to back, on one scale and one window, her right breast on the reader's left."""
    rows, columns = (max(density.dense.shape[axis] for density in mammogram.views) for axis in (0, 1))
    zoom = min(_CELL_HEIGHT / rows, (_CELL_WIDTH - 2) / columns)
    white = max(_white(density.view) for density in mammogram.views)
    cells = {
        (density.view.projection, density.view.side): _view(density, zoom, white)
        for density in mammogram.views
    }
    pairs = [
        row(
            *(
                cells.get((projection, side)) or _labelled(side, projection, "missing")
                for side in wording.READING_ORDER
            )
        )
        for projection in (Projection.MLO, Projection.CC)
    ]
    return column(*pairs, paragraph(_LEGEND, NOTE, 2 * _CELL_WIDTH), gap=10)


def _white(view: View) -> float:
    return float(np.percentile((view.image[::8, ::8] * view.breast[::8, ::8]), 99.8))


def _view(density: ViewDensity, zoom: float, white: float) -> Block:
    view = density.view
    height, width = (max(1, int(length * zoom)) for length in density.dense.shape)
    image = anatomy.grey(view.image * view.breast, white, (width, height))
    anatomy.outline(image, density.dense)
    if view.side is Side.RIGHT:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    left = _CELL_WIDTH - 2 - width if view.side is Side.RIGHT else 2
    words = _labelled(view.side, view.projection, f"{density.percent_density:.0f}%")
    return overlay([(left, (_CELL_HEIGHT - height) // 2, picture(image)), (0, 0, words)])


def _labelled(side: Side, projection: Projection, remark: str) -> Block:
    """An empty cell, named in the corner away from the chest wall."""
    lines = [label(f"{side.letter} {projection}", TITLE), label(remark, NOTE)]
    if side is Side.LEFT:
        lines = [flush_right(line, _CELL_WIDTH) for line in lines]
    return overlay([(0, 0, Block(_CELL_WIDTH, _CELL_HEIGHT)), (0, 0, column(*lines))])
