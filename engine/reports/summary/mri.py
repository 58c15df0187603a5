"""An MRI's part of the page: for each breast its projections, its scores and its regions."""

import math
from dataclasses import replace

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
    flush_right,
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
_CARD_HEIGHT = 120
_CARD_TEXT = replace(BODY, size=21)
_PICTURES = "Pictures: early post-contrast less pre-contrast."
_CURVES = "Curves: minutes after the first post-contrast phase."


def body(findings: Findings, mri: Mri) -> Block:
    """Two breasts stand side by side, part for part. One breast has its regions beside it."""
    breasts, scores = wording.breasts(mri), findings.mri_scores
    pictures = _projections(breasts)
    curves = [pct for breast in breasts for region in breast.regions for pct in region.enhancement_pct]
    top_pct = 50 * math.ceil(max([100, *curves]) / 50)
    parts: list[tuple[Block, ...]] = [
        (_count(breast, scores), _scores(breast.side, scores), pictures[breast.side], _cards(breast, top_pct))
        for breast in breasts
    ]
    if len(breasts) == 1:
        *overview, cards = parts[0]
        parts = [(column(*overview, gap=14),), (cards,)]
    remarks = " ".join([*wording.other_breast(mri), wording.comparison(mri)])
    legend = " ".join([_PICTURES, _CURVES if curves else "", wording.region_methods(mri)])
    return column(
        _model(scores) if scores else Block(),
        *(overlay([(0, 0, first), (_HALF + _GAP, 0, second)]) for first, second in zip(*parts, strict=True)),
        paragraph(remarks, BODY, WIDTH),
        paragraph(legend, NOTE, WIDTH),
        gap=14,
    )


def _model(scores: MriScores) -> Block:
    advice = statement(wording.follow_up(scores.follow_up), WIDTH) if scores.follow_up else Block()
    return column(advice, paragraph(wording.standing(scores.model), BODY, WIDTH), gap=4)


def _projections(breasts: list[Breast]) -> dict[Side, Block]:
    """On one scale and one window, with the two axial views meeting in the middle of the page."""
    pairs = {breast.side: mips(breast) for breast in breasts}
    every = [mip for pair in pairs.values() for mip in pair]
    white = max(float(np.percentile(mip.values, 99.5)) for mip in every)
    widest_mm = max(sum(mip.size_mm[0] for mip in pair) for pair in pairs.values())
    tallest_mm = max(mip.size_mm[1] for mip in every)
    pixels_per_mm = min((_HALF - 5 * BORDER) / widest_mm, _MIP_HEIGHTS[len(breasts)] / tallest_mm)

    def captioned(mip: Mip) -> Block:
        image = mip.draw(white, pixels_per_mm)
        return column(paragraph(f"{mip.plane.title()} MIP", NOTE, max(image.width, 130)), picture(image))

    rows = {
        side: row(*map(captioned, pair[:: -1 if side is Side.RIGHT else 1]), gap=BORDER)
        for side, pair in pairs.items()
    }
    if len(rows) == 2:
        rows[Side.RIGHT] = flush_right(rows[Side.RIGHT], _HALF)
    return rows


def _count(breast: Breast, scores: MriScores | None) -> Block:
    style = VALUE if breast.regions else QUIET_VALUE
    return statement(wording.region_count(breast, scores), _HALF, value=style)


def _scores(side: Side, scores: MriScores | None) -> Block:
    if not scores or side not in scores.breasts:
        return Block()
    return statement(wording.one_year(side, scores.breasts[side]), _HALF, value=SMALL_VALUE)


def _cards(breast: Breast, top_pct: float) -> Block:
    regions = wording.named_regions(breast).items()
    return column(*(_card(name, region, breast, top_pct) for name, region in regions), gap=12)


def _card(name: str, region: Region, breast: Breast, top_pct: float) -> Block:
    detail = picture(close_up(breast.dynamic, region, _CARD_HEIGHT))
    pictures = row(
        overlay([(0, 0, Block(_CARD_HEIGHT, _CARD_HEIGHT)), (0, 0, detail)]),
        charts.curve(region.enhancement_pct, breast.dynamic.times_s, top_pct, _CARD_HEIGHT),
        gap=6,
    )
    said, width = wording.region(name, region, breast), _HALF - pictures.width - 14
    details = (paragraph(detail, _CARD_TEXT, width) for detail in said.details)
    return row(pictures, column(paragraph(f"{name}: {said.value}", SMALL_VALUE, width), *details), gap=14)
