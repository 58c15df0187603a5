"""The findings as TID 1500 measurement groups: each has one side and one method."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code

from engine.bundle import ModelUse
from engine.findings import Findings
from engine.mammography.findings import Mammogram, ViewDensity
from engine.mammography.texture.findings import Texture
from engine.mri.findings import Breast, Region
from engine.mri.scores import BreastScores, MriScores
from engine.reports import codes, shapes, wording
from engine.reports.codes import CM2, ML, MM, PERCENT, ZERO_TO_ONE
from engine.risk.estimate import Figure, Risk
from engine.terms import Side
from engine.version import VERSION

BACKGROUND_METHOD = "Share of fibroglandular tissue that enhances by 20% or more"


@dataclass(frozen=True)
class Number:
    concept: Code
    value: float | None  # None is left out
    unit: Code
    decimals: int = 1  # of the value as viewers print it


@dataclass(frozen=True, kw_only=True, eq=False)
class Group:
    name: str
    side: Side | None  # None: both breasts
    method: str
    model: ModelUse | None = None
    numbers: tuple[Number, ...]
    evaluations: Mapping[Code, Code | None] = field(default_factory=dict)
    outline: shapes.Outline | None = None
    labelled: int = 2  # how many of the numbers are short and telling enough to stand beside the outline

    @property
    def version(self) -> str:
        return self.model.version if self.model else VERSION


def groups(findings: Findings) -> Iterator[Group]:
    if mammogram := findings.mammogram:
        side = _only_side(mammogram.breast_density_pct)
        yield from _density(mammogram, side)
        if findings.risk:
            yield from _risks(findings.risk, side)
        if findings.texture:
            yield from _texture(findings.texture)
        yield from (_view(density, mammogram.method) for density in mammogram.views)
    if findings.mri:
        model = findings.mri_scores.model if findings.mri_scores else None
        for breast in wording.breasts(findings.mri):
            for name, region in wording.named_regions(breast).items():
                yield _region(name, region, breast, model)
            yield _background(breast)
    if findings.mri_scores:
        yield from _mri_scores(findings.mri_scores)


def _density(mammogram: Mammogram, side: Side | None) -> Iterator[Group]:
    yield Group(
        name="Density",
        side=side,
        method=mammogram.method,
        numbers=(Number(codes.DENSITY, mammogram.percent_density, PERCENT),),
        evaluations={standard.SCT.BreastComposition: codes.COMPOSITIONS[mammogram.category]},
    )
    for breast, density_pct in mammogram.breast_density_pct.items():
        numbers = (Number(codes.DENSITY, density_pct, PERCENT),)
        yield Group(name=f"Density, {breast}", side=breast, method=mammogram.method, numbers=numbers)


def _view(density: ViewDensity, method: str) -> Group:
    """Outlined is the area that was measured. A single island of dense tissue would pass for a lesion."""
    outlines = shapes.view_outlines(density.view, density.view.breast & ~density.pectoral)
    return Group(
        name=shapes.dense_tissue_name(density.view),
        side=density.view.side,
        method=method,
        numbers=(
            Number(codes.DENSITY, density.percent_density, PERCENT),
            Number(codes.DENSE_AREA, density.dense_area_cm2, CM2),
            Number(standard.SCT.Area, density.breast_area_cm2, CM2),
        ),
        outline=outlines[0] if outlines else None,
    )


def _risks(risk: Risk, side: Side | None) -> Iterator[Group]:
    if risk.relative:
        yield _risk(codes.RELATIVE_RISK, risk.relative, side, codes.RATIO, scale=1)
    for concept, figure in wording.absolute_risks(risk).items():
        yield _risk(concept, figure, side, PERCENT, scale=100)


def _risk(concept: Code, figure: Figure, side: Side | None, unit: Code, scale: float) -> Group:
    low, high = figure.range or (None, None)
    values = {
        concept: figure.value,
        standard.SCT.MeanValueOfPopulation: figure.average,
        codes.RANGE_LOW: low,
        codes.RANGE_HIGH: high,
    }
    numbers = tuple(Number(name, value and value * scale, unit, 2) for name, value in values.items())
    return Group(name=concept.meaning, side=side, method=figure.method, numbers=numbers)


def _texture(texture: Texture) -> Iterator[Group]:
    model, flag = texture.model, texture.in_top_tenth
    yield Group(
        name="Texture",
        side=_only_side(texture.breast_scores),
        method=model.name,
        model=model,
        numbers=(
            _score(codes.TEXTURE_SCORE, texture.score),
            _score(codes.COMBINED_SCORE, texture.combined_score),
            Number(codes.PERCENTILE, texture.percentile, codes.ZERO_TO_HUNDRED),
            *_calibrated(texture.risk, texture.risk_horizon_years),
        ),
        evaluations={codes.TOP_TENTH: None if flag is None else codes.YES_OR_NO[flag]},
    )
    for side, score in texture.breast_scores.items():
        numbers = (_score(codes.TEXTURE_SCORE, score),)
        yield Group(name=f"Texture, {side}", side=side, method=model.name, model=model, numbers=numbers)


def _region(name: str, region: Region, breast: Breast, model: ModelUse | None) -> Group:
    centre = zip(codes.CENTRE_LPS, region.centre_lps_mm, strict=True)
    return Group(
        name=f"Region {name}",
        side=breast.side,
        method=region.method,
        model=model if model and model.name in region.method else None,
        numbers=(
            Number(codes.SIZE, region.size_mm, MM),
            Number(codes.EARLY_ENHANCEMENT, region.enhancement_pct[1], PERCENT, 0),
            Number(standard.SCT.Volume, region.volume_ml, ML, 2),
            Number(codes.PRIOR_SIZE, region.change.prior_size_mm if region.change else None, MM),
            _score(codes.REGION_SCORE, region.score),
            *(Number(concept, position_mm, MM) for concept, position_mm in centre),
        ),
        evaluations={
            standard.DCM.ClockfaceOrRegion: codes.CLOCK_POSITIONS.get(region.clock_position or 0),
            standard.RADLEX.DelayedPhase: codes.CURVES[region.curve] if region.curve else None,
        },
        outline=shapes.region_outlines(breast.dynamic, region, shapes.largest_slice(region))[0],
    )


def _background(breast: Breast) -> Group:
    return Group(
        name=f"Background, {breast.side}",
        side=breast.side,
        method=BACKGROUND_METHOD,
        numbers=(
            Number(codes.BACKGROUND_ENHANCEMENT, breast.background_enhancement_pct, PERCENT),
            Number(standard.DCM.VolumeOfParenchymalTissue, breast.fibroglandular_volume_ml, ML),
        ),
    )


def _mri_scores(scores: MriScores) -> Iterator[Group]:
    model = scores.model
    for side, breast in scores.breasts.items():
        yield _breast_scores(side, breast, model)
    if scores.follow_up:
        numbers = (_interval(scores.follow_up.months),)
        side_or_both = _only_side(scores.breasts)
        yield Group(name="Follow-up", side=side_or_both, method=model.name, model=model, numbers=numbers)


def _breast_scores(side: Side, scores: BreastScores, model: ModelUse) -> Group:
    return Group(
        name=f"Scores, {side}",
        side=side,
        method=model.name,
        model=model,
        numbers=(
            _score(codes.ONE_YEAR_SCORE, scores.one_year_score),
            *_calibrated(scores.one_year_risk, 1),
            _score(codes.DIAGNOSTIC_SCORE, scores.diagnostic_score),
            _interval(scores.follow_up.months if scores.follow_up else None),
        ),
        evaluations={codes.RISK_GROUP: codes.RISK_GROUPS[scores.group] if scores.group else None},
    )


def _score(concept: Code, value: float | None) -> Number:
    return Number(concept, value, ZERO_TO_ONE, 3)


def _interval(months: int | None) -> Number:
    return Number(standard.DCM.RecommendedFollowUpInterval, months, codes.MONTHS, 0)


def _calibrated(risk: float | None, years: float | None) -> tuple[Number, ...]:
    if risk is None:
        return ()
    return Number(codes.CALIBRATED_RISK, risk * 100, PERCENT, 2), Number(codes.HORIZON, years, codes.YEARS)


def _only_side(by_side: Mapping[Side, Any]) -> Side | None:
    return next(iter(by_side)) if len(by_side) == 1 else None
