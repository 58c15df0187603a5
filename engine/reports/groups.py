"""The findings as TID 1500 measurement groups: each has one side and one method."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code

from engine.bundle import ModelUse
from engine.findings import Findings
from engine.mammography.findings import Mammogram, ViewDensity
from engine.mammography.texture.findings import Texture
from engine.mri.findings import Breast, Region
from engine.mri.scores import UNET_METHOD, FollowUp, MriScores
from engine.reports import codes, shapes, wording
from engine.reports.codes import CM2, ML, MM, PERCENT, SCORE
from engine.risk.estimate import Figure, Risk
from engine.terms import MRI_HORIZON_YEARS, Side
from engine.version import VERSION

_BACKGROUND_METHOD = "Share of fibroglandular tissue that enhances by 20% or more"


@dataclass(frozen=True)
class Number:
    concept: Code
    value: float
    unit: Code


@dataclass(frozen=True, kw_only=True, eq=False)
class Group:
    name: str
    side: Side | None  # None: both breasts
    method: str
    model: ModelUse | None = None
    numbers: Sequence[Number] = ()  # the most telling first
    evaluations: Sequence[tuple[Code, Code]] = ()
    outline: shapes.Outline | None = None

    @property
    def version(self) -> str:
        return self.model.version if self.model else VERSION


def groups(findings: Findings) -> list[Group]:
    found: list[Group] = []
    if mammogram := findings.mammogram:
        side = _only(mammogram.breast_density_pct)
        found += _density(mammogram, side)
        found += _risks(findings.risk, side) if findings.risk else ()
        found += _texture(findings.texture) if findings.texture else ()
        found += (_view(density, mammogram.method) for density in mammogram.views)
    for breast in wording.breasts(findings.mri) if findings.mri else ():
        regions = wording.named_regions(breast).items()
        found += (_region(name, region, breast, findings.mri_scores) for name, region in regions)
        found.append(_background(breast))
    found += _mri_scores(findings.mri_scores) if findings.mri_scores else ()
    return [group for group in found if group.numbers or group.evaluations]


def model_behind(region: Region, scores: MriScores | None) -> ModelUse | None:
    return scores.model if scores and region.method == UNET_METHOD else None


def _density(mammogram: Mammogram, side: Side | None) -> Iterator[Group]:
    yield Group(
        name="Density",
        side=side,
        method=mammogram.method,
        numbers=_numbers((codes.DENSITY, mammogram.percent_density, PERCENT)),
        evaluations=[(standard.SCT.BreastComposition, codes.COMPOSITIONS[mammogram.category])],
    )
    for breast, density_pct in mammogram.breast_density_pct.items():
        numbers = _numbers((codes.DENSITY, density_pct, PERCENT))
        yield Group(name=f"Density, {breast}", side=breast, method=mammogram.method, numbers=numbers)


def _view(density: ViewDensity, method: str) -> Group:
    """Outlined is the area that was measured: a single island of dense tissue would pass for a lesion."""
    outlines = shapes.view_outlines(density.view, density.view.breast & ~density.pectoral)
    return Group(
        name=wording.dense_tissue_name(density.view),
        side=density.view.side,
        method=method,
        numbers=_numbers(
            (codes.DENSITY, density.percent_density, PERCENT),
            (codes.DENSE_AREA, density.dense_area_cm2, CM2),
            (codes.BREAST_AREA, density.breast_area_cm2, CM2),
        ),
        outline=outlines[0] if outlines else None,
    )


def _risks(risk: Risk, side: Side | None) -> Iterator[Group]:
    if risk.category_from_radiologist:
        read = [(standard.SCT.BreastComposition, codes.COMPOSITIONS[risk.category])]
        yield Group(name="Density as read", side=side, method="The radiologist's reading", evaluations=read)
    if risk.relative:
        yield _risk(codes.RELATIVE_RISK, risk.relative, side, codes.RATIO, scale=1)
    for concept, figure in wording.absolute_risks(risk).items():
        yield _risk(concept, figure, side, PERCENT, scale=100)


def _risk(concept: Code, figure: Figure, side: Side | None, unit: Code, scale: float) -> Group:
    concepts = concept, codes.AVERAGE, codes.RANGE_LOW, codes.RANGE_HIGH
    values = zip(concepts, (figure.value, figure.average, *(figure.range or ())), strict=False)
    numbers = [Number(name, value * scale, unit) for name, value in values if value is not None]
    return Group(name=concept.meaning, side=side, method=figure.method, numbers=numbers)


def _texture(texture: Texture) -> Iterator[Group]:
    model, flag = texture.model, texture.in_top_tenth
    numbers = _numbers(
        (codes.TEXTURE_SCORE, texture.score, SCORE),
        (codes.COMBINED_SCORE, texture.combined_score, SCORE),
        (codes.PERCENTILE, texture.percentile, codes.RANK),
    )
    numbers += _calibrated(texture.risk, texture.risk_horizon_years)
    flags = [] if flag is None else [(codes.TOP_TENTH, codes.YES_OR_NO[flag])]
    yield _of_model("Texture", _only(texture.breast_scores), model, numbers, flags)
    for side, score in texture.breast_scores.items():
        yield _of_model(f"Texture, {side}", side, model, _numbers((codes.TEXTURE_SCORE, score, SCORE)))


def _region(name: str, region: Region, breast: Breast, scores: MriScores | None) -> Group:
    evaluations = []
    if region.clock_position:
        evaluations.append((standard.DCM.ClockfaceOrRegion, codes.CLOCK_POSITIONS[region.clock_position]))
    if region.curve:
        evaluations.append((standard.RADLEX.DelayedPhase, codes.CURVES[region.curve]))
    return Group(
        name=wording.region_name(name),
        side=breast.side,
        method=region.method,
        model=model_behind(region, scores),
        numbers=_numbers(
            (codes.SIZE, region.size_mm, MM),
            (codes.EARLY_ENHANCEMENT, region.initial_enhancement_pct, PERCENT),
            (standard.SCT.Volume, region.volume_ml, ML),
            (standard.DCM.DistanceFromNipple, shapes.distance_from_nipple_mm(breast, region), MM),
            (codes.PRIOR_SIZE, region.change.prior_size_mm if region.change else None, MM),
            (codes.REGION_SCORE, region.score, SCORE),
            *zip(codes.CENTRE_LPS, region.centre_lps_mm, (MM, MM, MM), strict=True),
        ),
        evaluations=evaluations,
        outline=shapes.region_outlines(breast.dynamic, region, shapes.largest_slice(region))[0],
    )


def _background(breast: Breast) -> Group:
    numbers = _numbers(
        (codes.BACKGROUND_ENHANCEMENT, breast.background_enhancement_pct, PERCENT),
        (standard.DCM.VolumeOfParenchymalTissue, breast.fibroglandular_volume_ml, ML),
    )
    return Group(
        name=f"Background, {breast.side}", side=breast.side, method=_BACKGROUND_METHOD, numbers=numbers
    )


def _mri_scores(scores: MriScores) -> Iterator[Group]:
    for side, breast in scores.breasts.items():
        numbers = _numbers(
            (codes.ONE_YEAR_SCORE, breast.one_year_score, SCORE),
            (codes.DIAGNOSTIC_SCORE, breast.diagnostic_score, SCORE),
        )
        numbers += _calibrated(breast.one_year_risk, MRI_HORIZON_YEARS) + _interval(breast.follow_up)
        group = [(codes.RISK_GROUP, codes.RISK_GROUPS[breast.group])] if breast.group else []
        yield _of_model(f"Scores, {side}", side, scores.model, numbers, group)
    yield _of_model("Follow-up", _only(scores.breasts), scores.model, _interval(scores.follow_up))


def _of_model(
    name: str,
    side: Side | None,
    model: ModelUse,
    numbers: list[Number],
    evaluations: Sequence[tuple[Code, Code]] = (),
) -> Group:
    return Group(
        name=name, side=side, method=model.name, model=model, numbers=numbers, evaluations=evaluations
    )


def _numbers(*candidates: tuple[Code, float | None, Code]) -> list[Number]:
    return [Number(concept, value, unit) for concept, value, unit in candidates if value is not None]


def _calibrated(risk: float | None, years: float | None) -> list[Number]:
    if risk is None:
        return []
    return _numbers((codes.CALIBRATED_RISK, risk * 100, PERCENT), (codes.HORIZON, years, codes.YEARS))


def _interval(follow_up: FollowUp | None) -> list[Number]:
    months = follow_up.months if follow_up else None
    return _numbers((standard.DCM.RecommendedFollowUpInterval, months, codes.MONTHS))


def _only(sides: Collection[Side]) -> Side | None:
    return next(iter(sides)) if len(sides) == 1 else None
