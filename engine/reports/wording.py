"""Every sentence that a radiologist reads. The report and the summary image both take theirs from here."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from engine.bundle import ModelUse, ScoreName, Standing
from engine.findings import Findings
from engine.mammography.findings import Mammogram
from engine.mammography.texture.findings import Texture
from engine.mri.findings import Breast, Mri, Region
from engine.mri.scores import BreastScores, FollowUp
from engine.reports import codes
from engine.risk.estimate import Figure, Risk
from engine.terms import Side

RESEARCH_MARK = "RESEARCH: NOT FOR PATIENT CARE"
NOTICE = "Computed automatically and not verified by a radiologist. Not a certified medical device."
READING_ORDER = (Side.RIGHT, Side.LEFT)

_SCORE_NAMES = {
    ScoreName.TEXTURE: "texture score",
    ScoreName.COMBINED: "score with risk factors",
    ScoreName.DIAGNOSTIC: "diagnostic score",
    ScoreName.ONE_YEAR: "one-year score",
}


@dataclass(frozen=True)
class Statement:
    """The picture sets the value large; the report joins the three."""

    title: str
    value: str
    detail: str = ""

    def __str__(self) -> str:
        return _sentences(f"{self.title}: {self.value}", self.detail)


def impression(findings: Findings) -> list[str]:
    """A few lines that can be pasted into a report."""
    lines: list[object] = [RESEARCH_MARK] if findings.research else []
    if findings.refusal:
        lines.append(Statement("Not assessed", findings.refusal.message))
    if findings.mammogram:
        lines.append(density(findings.mammogram))
    if findings.risk:
        if findings.risk.relative:
            lines.append(relative_risk(findings.risk, findings.risk.relative))
        lines += [absolute_risk(title, figure) for title, figure in absolute_risks(findings.risk).items()]
    if findings.texture:
        lines.append(f"{texture(findings.texture)} {standing(findings.texture.model)}")
    if mri := findings.mri:
        for breast in breasts(mri):
            lines.append(region_count(breast))
            lines += [region(name, found, mri) for name, found in named_regions(breast).items()]
    if scores := findings.mri_scores:
        lines += [one_year(side, scores.breasts[side]) for side in READING_ORDER if side in scores.breasts]
        lines += [follow_up(scores.follow_up)] if scores.follow_up else []
        lines.append(standing(scores.model))
    return [str(line) for line in lines]


def density(mammogram: Mammogram) -> Statement:
    others = [category for category in mammogram.plausible_categories if category != mammogram.category]
    also = f"; it could also be read as {' or '.join(others)}" if others else ""
    return Statement(
        "Breast density",
        f"{mammogram.percent_density:.0f}%, category {mammogram.category}",
        _sentences(
            f"{codes.COMPOSITIONS[mammogram.category].meaning} by our estimate{also}",
            _by_side(mammogram.breast_density_pct, "{:.0f}%"),
        ),
    )


def relative_risk(risk: Risk, figure: Figure) -> Statement:
    source = "the radiologist's" if risk.category_from_radiologist else "the estimated"
    return Statement(
        codes.RELATIVE_RISK.meaning,
        f"{figure.value:.2f} times the average",
        _sentences(
            f"From {source} density category, {risk.category}",
            _range(*(f"{bound:.2f}" for bound in figure.range)) if figure.range else "",
        ),
    )


def absolute_risks(risk: Risk) -> dict[codes.Code, Figure]:
    figures = {
        codes.FIVE_YEAR_RISK: risk.five_year,
        codes.GAIL_FIVE_YEAR_RISK: risk.gail_five_year,
        codes.GAIL_LIFETIME_RISK: risk.gail_lifetime,
    }
    return {concept: figure for concept, figure in figures.items() if figure}


def absolute_risk(concept: codes.Code, figure: Figure) -> Statement:
    return Statement(
        concept.meaning,
        in_thousand(figure.value),
        _sentences(
            "" if figure.average is None else f"The average for her age is {in_thousand(figure.average)}",
            _range(_count(figure.range[0]), in_thousand(figure.range[1])) if figure.range else "",
        ),
    )


def texture(found: Texture) -> Statement:
    ranked = _SCORE_NAMES[found.ranked_by]
    value = [f"{found.score:.2f}"]
    if found.percentile is not None:
        value.append(f"percentile {int(found.percentile)}")  # rounded down: 89.6 is not in the top 10%
    if found.in_top_tenth is not None:
        value.append("in the top 10%" if found.in_top_tenth else "not in the top 10%")
    return Statement(
        codes.TEXTURE_SCORE.meaning,
        ", ".join(value),
        _sentences(
            _by_side(found.breast_scores, "{:.2f}"),
            "" if found.combined_score is None else f"With risk factors {found.combined_score:.2f}",
            f"Ranked by the {ranked}" if len(value) > 1 else "",
            _calibrated(found.risk, found.risk_horizon_years),
        ),
    )


def breasts(mri: Mri) -> list[Breast]:
    return [mri.breasts[side] for side in READING_ORDER if side in mri.breasts]


def named_regions(breast: Breast) -> dict[str, Region]:
    """R1 is the most concerning region of the right breast."""
    return {f"{breast.side.letter}{rank}": found for rank, found in enumerate(breast.regions, 1)}


def breast_name(side: Side) -> str:
    return f"{side.title()} breast"


def region_count(breast: Breast) -> Statement:
    count, background = len(breast.regions), breast.background_enhancement_pct
    return Statement(
        breast_name(breast.side),
        f"{_plural(count, 'region')} of concern" if count else "no region of concern found",
        "" if background is None else f"Background enhancement in {background:.0f}% of the gland.",
    )


def region(name: str, found: Region, mri: Mri) -> Statement:
    position = f" at {found.clock_position} o'clock" if found.clock_position else ""
    prior = f"the prior exam of {mri.prior_date}" if mri.prior_date else "the prior exam"
    change = ""
    if found.change:
        before = found.change.prior_size_mm
        change = f"Not found on {prior}" if before is None else f"Was {before:.0f} mm on {prior}"
    return Statement(
        f"Region {name}",
        f"{found.size_mm:.0f} mm{position}" + (f", {found.curve}" if found.curve else ""),
        _sentences(
            f"Early enhancement {found.enhancement_pct[1]:.0f}%, volume {found.volume_ml:.2f} ml", change
        ),
    )


def one_year(side: Side, scores: BreastScores) -> Statement:
    scored = scores.one_year_score is not None
    group = f", {scores.group} group" if scores.group else ""
    return Statement(
        f"{codes.ONE_YEAR_SCORE.meaning}, {side} breast",
        f"{scores.one_year_score:.2f}{group}" if scored else "none",
        _sentences(
            _calibrated(scores.one_year_risk, 1) if scored else "",
            scores.note or "",
            scores.follow_up.advice if scores.follow_up else "",
            "" if scores.diagnostic_score is None else f"Diagnostic score {scores.diagnostic_score:.2f}",
        ),
    )


def follow_up(advised: FollowUp) -> Statement:
    return Statement("Follow-up for her, by the stricter breast", advised.advice)


def standing(model: ModelUse) -> str:
    if check := model.validation:
        low, high = check.auc_interval
        claim = (
            f"validated here, AUC {check.auc:.2f} ({low:.2f} to {high:.2f}) for its "
            f"{_SCORE_NAMES[check.score]} in {check.women:,} women, {check.cancers:,} with cancer"
        )
    elif model.standing is Standing.DEMO:
        claim = "a demo trained on phantoms, which says nothing about a patient"
    else:
        claim = "trained, but not validated for this device or protocol"
    return f"Model {model.name} ({model.version}): {claim}."


def used(findings: Findings) -> list[str]:
    if findings.mammogram:
        return [density.view.name for density in findings.mammogram.views]
    dynamics = [breast.dynamic for breast in breasts(findings.mri)] if findings.mri else []
    return list(dict.fromkeys(name for dynamic in dynamics for name in dynamic.series_names))


def left_out(findings: Findings) -> list[str]:
    """One line for each reason."""
    counts = Counter(entry.reason for entry in findings.left_out)
    return [_sentences(f"{_plural(count, 'object')}: {reason}") for reason, count in counts.items()]


def notes(findings: Findings) -> list[str]:
    """The remarks that the impression does not already make."""
    said = " ".join(impression(findings))
    return [note for note in dict.fromkeys(findings.notes) if note not in said]


def in_thousand(risk: float) -> str:
    return f"{_count(risk)} in 1,000"


def _count(risk: float) -> str:
    return f"{risk * 1000:,.0f}" if risk >= 0.001 else "under 1"


def _range(low: str, high: str) -> str:
    return f"Over the plausible categories, {low} to {high}"


def _calibrated(risk: float | None, years: float | None) -> str:
    if risk is None or years is None:
        return "A score is not a risk"
    return f"Calibrated {years:g}-year risk if she has had no breast cancer: {in_thousand(risk)}"


def _by_side(values: Mapping[Side, float], form: str) -> str:
    parts: Iterable[str] = (f"{side} {form.format(values[side])}" for side in READING_ORDER if side in values)
    return ", ".join(parts).capitalize()


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _sentences(*parts: str) -> str:
    return " ".join(f"{part.removesuffix('.')}." for part in parts if part)
