"""An MRI's part of the page: for each breast its projections, its scores and its regions."""

import math

import numpy as np

from engine.findings import Findings
from engine.mri.findings import Breast, Mri, Region
from engine.mri.scores import MriScores
from engine.reports import wording
from engine.reports.summary import charts
from engine.reports.summary.layout import (
    BODY,
    NOTE,
    QUIET_VALUE,
    SMALL_VALUE,
    VALUE,
    WIDTH,
    Block,
    column,
    overlay,
    paragraph,
    picture,
    row,
    statement,
)
from engine.reports.summary.projection import BORDER, Mip, close_up, mips
from engine.terms import Side

_GAP = 40
_HALF = (WIDTH - _GAP) // 2
_MIP_HEIGHTS = {1: 480, 2: 340}  # by the number of breasts; the regions stand beside one, and under two
_CARD_HEIGHT = 112


def body(findings: Findings, mri: Mri) -> Block:
    breasts = wording.breasts(mri)
    pictures = _projections(breasts)
    overviews = [_overview(findings, breast, pictures[breast.side]) for breast in breasts]
    curves = [pct for breast in breasts for region in breast.regions for pct in region.enhancement_pct]
    top_pct = 50 * math.ceil(max([100, *curves]) / 50)
    cards = [_cards(mri, breast, top_pct) for breast in breasts]
    rows = [overviews + cards] if len(breasts) == 1 else [overviews, cards]
    legend = f"The pictures show first post-contrast less pre-contrast. {wording.region_methods(mri)}"
    return column(
        _model(findings.mri_scores) if findings.mri_scores else Block(),
        *(row(*halves, gap=_GAP) for halves in rows),
        paragraph(legend, NOTE, WIDTH),
        gap=20,
    )


def _model(scores: MriScores) -> Block:
    advice = statement(wording.follow_up(scores.follow_up), WIDTH) if scores.follow_up else Block()
    return column(advice, paragraph(wording.standing(scores.model), BODY, WIDTH), gap=4)


def _projections(breasts: list[Breast]) -> dict[Side, Block]:
    """On one scale and one window, with the two axial views meeting in the middle of the page."""
    pairs = {breast.side: mips(breast) for breast in breasts}
    every = [mip for pair in pairs.values() for mip in pair]
    white = max(float(np.percentile(mip.values, 99.8)) for mip in every)
    widest_mm = max(sum(mip.size_mm[0] for mip in pair) for pair in pairs.values())
    tallest_mm = max(mip.size_mm[1] for mip in every)
    pixels_per_mm = min((_HALF - 4 * BORDER) / widest_mm, _MIP_HEIGHTS[len(breasts)] / tallest_mm)

    def captioned(mip: Mip) -> Block:
        image = mip.draw(white, pixels_per_mm)
        return column(paragraph(f"{mip.plane.title()} MIP", NOTE, max(image.width, 130)), picture(image))

    return {
        side: row(*map(captioned, pair[:: -1 if side is Side.RIGHT else 1])) for side, pair in pairs.items()
    }


def _overview(findings: Findings, breast: Breast, projections: Block) -> Block:
    parts = [
        statement(wording.region_count(breast), _HALF, value=VALUE if breast.regions else QUIET_VALUE),
        projections,
    ]
    if findings.mri_scores and (scores := findings.mri_scores.breasts.get(breast.side)):
        parts.append(statement(wording.one_year(breast.side, scores), _HALF, value=SMALL_VALUE))
    return column(*parts, gap=12)


def _cards(mri: Mri, breast: Breast, top_pct: float) -> Block:
    cards = [
        _card(name, region, breast, mri, top_pct) for name, region in wording.named_regions(breast).items()
    ]
    return overlay([(0, 0, Block(_HALF, 0)), (0, 0, column(*cards, gap=12))])


def _card(name: str, region: Region, breast: Breast, mri: Mri, top_pct: float) -> Block:
    detail = picture(close_up(breast.dynamic, region, _CARD_HEIGHT))
    pictures = row(
        overlay([(0, 0, Block(_CARD_HEIGHT, _CARD_HEIGHT)), (0, 0, detail)]),
        charts.curve(region.enhancement_pct, breast.dynamic.times_s, top_pct, _CARD_HEIGHT),
    )
    said, width = wording.region(name, region, mri), _HALF - pictures.width - 16
    details = (paragraph(detail, BODY, width) for detail in said.details)
    words = column(paragraph(f"{name}: {said.value}", SMALL_VALUE, width), *details, gap=2)
    return row(pictures, words, gap=16)
