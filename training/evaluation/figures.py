"""Every figure of an evaluation. The JSON file is this record, and the HTML report shows it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np

from engine.bundle import Calibration
from engine.version import VERSION
from training.evaluation import calibration, discrimination
from training.evaluation.calibration import Agreement, NotCalibrated
from training.evaluation.discrimination import Comparison, ScoreFigures, Subgroup
from training.evaluation.matrices import Matrix, matrices
from training.evaluation.operating import Targets, Tradeoff, omission, re_evaluation
from training.evaluation.roc import Roc, bootstrap_roc
from training.evaluation.scored import ANY_CANCER, Origin, Scored
from training.evaluation.shares import Share
from training.evaluation.standing import Attempt


@dataclass(frozen=True, kw_only=True)
class CohortFigures:
    origin: Origin
    unit: str  # what a row is: an exam or a breast
    rows: int
    women: int
    names_women: bool  # or else each row was taken for a woman
    women_with_cancer: int
    cancers: dict[str, int]  # rows, by kind
    median_follow_up_years: float | None  # of the healthy
    weighted: bool
    unrepresentative: str | None
    phantom: bool
    left_out: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class RiskCheck:
    """One kind of predicted risk against what happened."""

    name: str
    not_checked: str | None = None  # why not; the rest is then empty
    horizon_years: float | None = None
    fitted: Calibration | None = None  # where the risks were fitted here; they are checked out of fold
    overall: Agreement | None = None
    bands: list[Agreement] = field(default_factory=list)
    subgroups: dict[str, dict[str, Agreement]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ByDensity:
    columns: list[str]
    matrices: dict[str, Matrix]


@dataclass(frozen=True, kw_only=True)
class Triage:
    score: ScoreFigures
    omission: Tradeoff


@dataclass(frozen=True, kw_only=True)
class Figures:
    """What the cohort cannot give is None or empty. Shares and risks are fractions."""

    summary: str = ""
    made_by: str = VERSION
    made_on: str = field(default_factory=lambda: date.today().isoformat())
    cohort: CohortFigures
    standing: list[Attempt] = field(default_factory=list)
    scores: list[ScoreFigures] = field(default_factory=list)  # all that follows is about the first
    comparisons: list[Comparison] = field(default_factory=list)
    roc: Roc | None = None
    omission: Tradeoff | None = None
    re_evaluation: Tradeoff | None = None
    by_density: ByDensity | None = None
    calibration: list[RiskCheck] = field(default_factory=list)
    subgroups: dict[str, list[Subgroup]] = field(default_factory=dict)
    localisation: dict[str, dict[str, Share]] | None = None
    triage: Triage | None = None


def compute_figures(scored: Scored, targets: Targets) -> Figures:
    sample = scored.sample
    figures = Figures(cohort=_cohort(scored), triage=_triage(scored, targets))
    if not sample.has_auc:
        return figures
    scores = discrimination.all_scores(scored)
    described = discrimination.describe_scores(scored, scores)
    subgroups = discrimination.subgroups(scored)
    # The first score's own risks lead: those that it states, or else the ones fitted here.
    checked = (*scored.risks, None) if scored.scores.columns[0] in scored.risks else (None, *scored.risks)
    return replace(
        figures,
        scores=list(described.values()),
        comparisons=list(discrimination.compare_scores(scored, scores, described)),
        roc=bootstrap_roc(sample),
        omission=omission(sample, targets),
        re_evaluation=re_evaluation(sample, targets),
        by_density=_by_density(scored),
        calibration=[_check(scored, name, subgroups) for name in checked],
        subgroups={
            title: list(discrimination.describe_subgroups(sample, groups))
            for title, groups in subgroups.items()
        },
        localisation=_localisation(scored),
    )


def _cohort(scored: Scored) -> CohortFigures:
    sample = scored.sample
    followed = scored.rows["years"][~sample.cancer].dropna()
    return CohortFigures(
        origin=scored.origin,
        unit="breast" if scored.per_breast else "exam",
        rows=len(sample),
        women=sample.women,
        names_women=scored.names_women,
        women_with_cancer=sample.women_with_cancer,
        cancers={kind: int(rows.sum()) for kind, rows in scored.cancers.items()},
        median_follow_up_years=float(followed.median()) if len(followed) else None,
        weighted=scored.weighted,
        unrepresentative=scored.unrepresentative,
        phantom=scored.phantom,
        left_out=dict(scored.left_out),
    )


def _by_density(scored: Scored) -> ByDensity | None:
    band, names = scored.density_bands
    known = band >= 0
    if not (sample := scored.sample.where(known)).has_auc:
        return None
    cancers = {kind: rows[known] for kind, rows in scored.cancers.items()}
    return ByDensity(columns=names, matrices=matrices(sample, band[known], cancers))


def _check(scored: Scored, stated: str | None, subgroups: dict[str, dict[str, np.ndarray]]) -> RiskCheck:
    """Check the stated risk of that name, or else a calibration of the first score that is fitted here."""
    name = stated or f"{scored.scores.columns[0]}, calibrated here"
    try:
        if scored.unrepresentative:
            raise NotCalibrated(scored.unrepresentative)
        if stated:
            fitted, years = None, scored.risks[stated].horizon_years
            predicted = scored.risks[stated].risks.to_numpy(float)
        else:
            years = scored.horizon_years or calibration.usual_horizon_years(scored.sample)
            fitted, predicted = calibration.fit(scored.sample, years)
        risks, known = scored.sample.scored_by(predicted), ~np.isnan(predicted)
        bands = calibration.agreement_by_band(risks, years)
    except NotCalibrated as why:
        return RiskCheck(name=name, not_checked=str(why))
    by_subgroup: dict[str, dict[str, Agreement]] = {title: {} for title in subgroups}
    for title, groups in subgroups.items():
        for group, rows in groups.items():
            with suppress(NotCalibrated):
                by_subgroup[title][group] = calibration.agreement(risks.where(rows[known]), years)
    overall = calibration.agreement(risks, years)
    return RiskCheck(
        name=name, horizon_years=years, fitted=fitted, overall=overall, bands=bands, subgroups=by_subgroup
    )


def _localisation(scored: Scored) -> dict[str, dict[str, Share]] | None:
    """Hirsch et al.'s Figure 6: cancers by whether they were flagged, and whether a region lay there."""
    sample, located = scored.sample, scored.rows["located"].to_numpy()
    known = sample.cancer & ~np.isnan(located)
    higher = sample.score > sample.quantile(0.9)
    risks = {"higher": higher, "not_higher": ~higher, "all": np.ones_like(higher)}
    places = {"located": located == 1, "elsewhere": located == 0}
    table = {
        risk: {
            place: share for place, there in places.items() if (share := sample.share(rows & there, known))
        }
        for risk, rows in risks.items()
    }
    return table if known.any() else None


def _triage(scored: Scored, targets: Targets) -> Triage | None:
    sample = next((sample for sample, _ in scored.triage.values()), None)
    if sample is None or not sample.has_auc:
        return None
    score = discrimination.describe_score("Diagnostic score", {ANY_CANCER: sample})
    return Triage(score=score, omission=omission(sample, targets))
