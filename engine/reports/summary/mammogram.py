"""A mammogram's part of the page: the four views beside density, risk and texture."""

from PIL import Image

from engine.findings import Findings
from engine.mammography.findings import Mammogram, Projection, ViewDensity
from engine.reports import wording
from engine.reports.summary import anatomy, charts
from engine.reports.summary.layout import (
    NOTE,
    SMALL_VALUE,
    TITLE,
    WIDTH,
    Block,
    column,
    overlay,
    paragraph,
    picture,
    row,
    statement,
)
from engine.terms import Side

_CELL_WIDTH, _CELL_HEIGHT = 320, 400
_LABEL_WIDTH = 100
_GAP = 48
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
        standing = paragraph(wording.standing(texture.model), NOTE, _TEXT_WIDTH)
        beside.append(column(statement(wording.texture(texture), _TEXT_WIDTH, chart=rank), standing, gap=4))
    return row(column(*under, gap=22), column(*beside, gap=22), gap=_GAP)


def _hanging(mammogram: Mammogram) -> Block:
    """Back to back and on one scale, her right breast on the reader's left."""
    views = {(density.view.projection, density.view.side): density for density in mammogram.views}
    rows, columns = (max(density.dense.shape[axis] for density in mammogram.views) for axis in (0, 1))
    zoom = min(_CELL_HEIGHT / rows, (_CELL_WIDTH - 2) / columns)
    pairs = [
        row(*(_cell(side, projection, views.get((projection, side)), zoom) for side in wording.READING_ORDER))
        for projection in (Projection.MLO, Projection.CC)
    ]
    return column(*pairs, paragraph("Dense tissue is outlined.", NOTE, 2 * _CELL_WIDTH), gap=10)


def _cell(side: Side, projection: Projection, density: ViewDensity | None, zoom: float) -> Block:
    placed = [(0, 0, Block(_CELL_WIDTH, _CELL_HEIGHT))]
    if density:
        image = _view(density, zoom)
        left = _CELL_WIDTH - 2 - image.width if side is Side.RIGHT else 2
        placed.append((left, (_CELL_HEIGHT - image.height) // 2, picture(image)))
    label = column(
        paragraph(f"{side.letter} {projection}", TITLE, _LABEL_WIDTH),
        paragraph(f"{density.percent_density:.0f}%" if density else "missing", NOTE, _LABEL_WIDTH),
    )
    return overlay([*placed, (0 if side is Side.RIGHT else _CELL_WIDTH - _LABEL_WIDTH, 0, label)])


def _view(density: ViewDensity, zoom: float) -> Image.Image:
    view = density.view
    height, width = (max(1, int(length * zoom)) for length in density.dense.shape)
    image = anatomy.grey(view.image * view.breast, 1.0, (width, height))
    anatomy.outline(image, density.dense)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if view.side is Side.RIGHT else image
