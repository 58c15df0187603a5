"""A study's answer as plain numbers, without images: for `assess --json`, the ledger and Python callers."""

import json
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from engine.bundle import ScoreName
from engine.errors import LeftOut, Reason
from engine.reports.edition import ResultFile
from engine.terms import Category, Modality, Side

if TYPE_CHECKING:
    from engine.findings import Findings
    from engine.mri.findings import Region


class Status(StrEnum):
    ASSESSED = "assessed"
    NOT_ASSESSED = "not_assessed"


@dataclass(frozen=True, kw_only=True, slots=True)
class ShadowScore:
    """A model's score as the ledger keeps it for later validation, whether or not it was reported."""

    bundle_version: str
    basis: str  # changes with the weights, and with these sources' statistics
    name: ScoreName
    value: float
    side: Side | None = None  # None: the whole woman
    sources: tuple[str, ...]  # device models or MRI protocols


@dataclass(frozen=True, kw_only=True)
class RegionSummary:
    centre_lps_mm: tuple[float, float, float]
    size_mm: float
    score: float
    volume_ml: float
    clock_position: int | None
    initial_enhancement_pct: float
    curve: str | None
    prior_size_mm: float | None
    is_new: bool | None  # None: not compared with a prior
    method: str


@dataclass(frozen=True, kw_only=True)
class BreastSummary:
    """All None for a breast that was not imaged."""

    percent_density: float | None = None
    texture_score: float | None = None
    fibroglandular_volume_ml: float | None = None
    background_enhancement_pct: float | None = None
    one_year_score: float | None = None
    one_year_risk: float | None = None
    risk_group: str | None = None
    regions: tuple[RegionSummary, ...] = ()


@dataclass(frozen=True)
class Breasts:
    left: BreastSummary = BreastSummary()
    right: BreastSummary = BreastSummary()


@dataclass(frozen=True, kw_only=True)
class ViewSummary:
    view: str
    sop_instance_uid: str
    percent_density: float
    dense_area_cm2: float | None


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """What was not computed is None. Risks are fractions."""

    study_uid: str
    modality: Modality | None  # None: not a breast study
    status: Status
    reason: str | None = None
    reason_code: Reason | None = None
    research: bool = False
    phantom: bool = False
    percent_density: float | None = None
    density_category: Category | None = None  # the radiologist's when given, or else our estimate
    relative_risk: float | None = None
    relative_risk_range: tuple[float, float] | None = None
    five_year_risk: float | None = None
    five_year_risk_range: tuple[float, float] | None = None
    five_year_average_risk: float | None = None
    gail_five_year_risk: float | None = None
    gail_lifetime_risk: float | None = None
    texture_score: float | None = None
    combined_score: float | None = None
    texture_percentile: float | None = None
    in_top_tenth: bool | None = None
    texture_risk: float | None = None
    texture_risk_horizon_years: float | None = None
    follow_up_months: int | None = None
    breasts: Breasts = Breasts()
    views: tuple[ViewSummary, ...] = ()
    notes: tuple[str, ...] = ()
    used: tuple[str, ...] = ()  # SOP instance UIDs
    left_out: tuple[LeftOut, ...] = ()
    results: tuple[ResultFile, ...] = ()
    shadow: tuple[ShadowScore, ...] = ()

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(str(result.path) for result in self.results)

    def to_json(self) -> str:
        """One line, without the scores in shadow. Raises ValueError for a NaN."""
        fields = asdict(replace(self, results=(), shadow=()))
        del fields["results"], fields["shadow"]
        return json.dumps(fields | {"files": self.files}, allow_nan=False)


def summarise(findings: "Findings") -> Assessment:
    refusal, mammogram, risk, texture = findings.refusal, findings.mammogram, findings.risk, findings.texture
    return Assessment(
        study_uid=findings.study.uid,
        modality=findings.modality,
        status=Status.NOT_ASSESSED if refusal else Status.ASSESSED,
        reason=_at(refusal, "message"),
        reason_code=_at(refusal, "reason"),
        research=findings.research,
        phantom=findings.study.is_phantom,
        percent_density=_at(mammogram, "percent_density"),
        density_category=_at(risk, "category"),
        relative_risk=_at(risk, "relative", "value"),
        relative_risk_range=_at(risk, "relative", "range"),
        five_year_risk=_at(risk, "five_year", "value"),
        five_year_risk_range=_at(risk, "five_year", "range"),
        five_year_average_risk=_at(risk, "five_year", "average"),
        gail_five_year_risk=_at(risk, "gail_five_year", "value"),
        gail_lifetime_risk=_at(risk, "gail_lifetime", "value"),
        texture_score=_at(texture, "score"),
        combined_score=_at(texture, "combined_score"),
        texture_percentile=_at(texture, "percentile"),
        in_top_tenth=_at(texture, "in_top_tenth"),
        texture_risk=_at(texture, "risk"),
        texture_risk_horizon_years=_at(texture, "risk_horizon_years"),
        follow_up_months=_at(findings.mri_scores, "follow_up", "months"),
        breasts=Breasts(_breast(findings, Side.LEFT), _breast(findings, Side.RIGHT)),
        views=tuple(
            ViewSummary(
                view=density.view.name,
                sop_instance_uid=density.view.instance.uid,
                percent_density=density.percent_density,
                dense_area_cm2=density.dense_area_cm2,
            )
            for density in (mammogram.views if mammogram else ())
        ),
        notes=findings.notes,
        used=tuple(instance.uid for instance in findings.used),
        left_out=findings.left_out,
    )


def _breast(findings: "Findings", side: Side) -> BreastSummary:
    if findings.mammogram:
        return BreastSummary(
            percent_density=findings.mammogram.breast_density_pct.get(side),
            texture_score=findings.texture.breast_scores.get(side) if findings.texture else None,
        )
    if not (findings.mri and (breast := findings.mri.breasts.get(side))):
        return BreastSummary()
    scores = findings.mri_scores.breasts.get(side) if findings.mri_scores else None
    return BreastSummary(
        fibroglandular_volume_ml=breast.fibroglandular_volume_ml,
        background_enhancement_pct=breast.background_enhancement_pct,
        one_year_score=_at(scores, "one_year_score"),
        one_year_risk=_at(scores, "one_year_risk"),
        risk_group=_at(scores, "group"),
        regions=tuple(map(_region, breast.regions)),
    )


def _region(region: "Region") -> RegionSummary:
    return RegionSummary(
        centre_lps_mm=region.centre_lps_mm,
        size_mm=region.size_mm,
        score=region.score,
        volume_ml=region.volume_ml,
        clock_position=region.clock_position,
        initial_enhancement_pct=region.initial_enhancement_pct,
        curve=region.curve,
        prior_size_mm=_at(region.change, "prior_size_mm"),
        is_new=region.change.prior_size_mm is None if region.change else None,
        method=region.method,
    )


def _at(record: object, *names: str) -> Any:
    """record.a.b, or None from the first None on the way."""
    for name in names:
        record = None if record is None else getattr(record, name)
    return record
