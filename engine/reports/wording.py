"""Every sentence that a radiologist reads. The report and the summary image both take theirs from here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pydicom.sr.coding import Code

from engine.bundle import ModelUse, ScoreName, Standing
from engine.findings import Findings
from engine.mammography.findings import Mammogram, View
from engine.mammography.texture.findings import Texture
from engine.mri.findings import Breast, Mri, Region
from engine.mri.scores import BreastScores, FollowUp, MriScores
from engine.reports import codes, shapes
from engine.reports.edition import Edition
from engine.risk.estimate import Figure, Risk
from engine.study import text
from engine.terms import MRI_HORIZON_YEARS, RESEARCH_MARK, Side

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
    """The picture sets the value large and the method small; the report makes one line of it."""

    title: str
    value: str
    details: tuple[str, ...]
    method: str

    def __str__(self) -> str:
        return " ".join([_sentence(f"{self.title}: {self.value}"), *self.details, self.method]).rstrip()


def impression(findings: Findings) -> list[str]:
    """A few lines that can be pasted into a report."""
    lines: list[Statement | str] = [RESEARCH_MARK] if findings.research else []
    if findings.refusal:
        lines.append(_statement("Not assessed", findings.refusal.message))
    if findings.mammogram:
        lines.append(density(findings.mammogram, findings.risk))
    if risk := findings.risk:
        lines += [relative_risk(risk, risk.relative)] if risk.relative else []
        lines += [absolute_risk(concept, figure) for concept, figure in absolute_risks(risk).items()]
    if findings.texture:
        lines += [texture(findings.texture), standing(findings.texture.model)]
    if mri := findings.mri:
        for breast in breasts(mri):
            lines.append(region_count(breast, findings.mri_scores))
            lines += [region(name, found, breast) for name, found in named_regions(breast).items()]
        lines += [*other_breast(mri), comparison(mri), region_methods(mri)]
    if scores := findings.mri_scores:
        lines += [one_year(side, scores.breasts[side]) for side in READING_ORDER if side in scores.breasts]
        lines += [follow_up(scores.follow_up)] if scores.follow_up else []
        lines.append(standing(scores.model))
    return [str(line) for line in lines if line]


def density(mammogram: Mammogram, risk: Risk | None) -> Statement:
    others = " or ".join(other for other in mammogram.plausible_categories if other != mammogram.category)
    return _statement(
        "Breast density",
        f"{mammogram.percent_density:.0f}%, estimated category {mammogram.category}",
        codes.COMPOSITIONS[mammogram.category].meaning + (f"; {others} is also plausible" if others else ""),
        _by_side(mammogram.breast_density_pct, "{:.0f}%"),
        f"The radiologist read category {risk.category}" if risk and risk.category_from_radiologist else None,
        method=mammogram.method,
    )


def relative_risk(risk: Risk, figure: Figure) -> Statement:
    times = "{:.1f}".format
    return _statement(
        codes.RELATIVE_RISK.meaning,
        f"{times(figure.value)} times the average",
        f"By the radiologist's density category, {risk.category}, alone"
        if risk.category_from_radiologist
        else "By her density alone",
        _range(figure, times),
        method=figure.method,
    )


def absolute_risks(risk: Risk) -> dict[Code, Figure]:
    figures = {
        codes.FIVE_YEAR_RISK: risk.five_year,
        codes.GAIL_FIVE_YEAR_RISK: risk.gail_five_year,
        codes.GAIL_LIFETIME_RISK: risk.gail_lifetime,
    }
    return {concept: figure for concept, figure in figures.items() if figure}


def absolute_risk(concept: Code, figure: Figure) -> Statement:
    average = "" if figure.average is None else f" (average {_in_thousand(figure.average)})"
    return _statement(
        concept.meaning,
        _in_thousand(figure.value) + average,
        None if concept == codes.FIVE_YEAR_RISK else "By her history, without density",
        _range(figure, _count),
        "The average is for her age" if average else None,
        method=figure.method,
    )


def texture(found: Texture) -> Statement:
    rank = []
    if found.percentile is not None:
        rank.append(f"percentile {int(found.percentile)}")  # rounded down: 89.6 is not in the top 10%
    if found.in_top_tenth is not None:
        rank.append("top 10%" if found.in_top_tenth else "not top 10%")
    combined = "" if found.combined_score is None else f"; with risk factors {found.combined_score:.2f}"
    return _statement(
        codes.TEXTURE_SCORE.meaning,
        ", ".join([f"{found.score:.2f}", *rank]),
        _by_side(found.breast_scores, "{:.2f}") + combined,
        f"Ranked by the {_SCORE_NAMES[found.ranked_by]}" if rank and combined else None,
        _calibrated(found.risk, found.risk_horizon_years),
    )


def region_count(breast: Breast, scores: MriScores | None) -> Statement:
    """Regions name their own methods. Where there is none, this names the ones that looked."""
    count, background = len(breast.regions), breast.background_enhancement_pct
    searches = "enhancement kinetics" + (" and the model" if scores and breast.side in scores.breasts else "")
    return _statement(
        f"{breast.side.title()} breast",
        f"{_plural(count, 'region')} of concern" if count else "no region found",
        None if count else "That does not exclude cancer",
        "The field of view cuts through this breast" if breast.fibroglandular_volume_ml is None else None,
        None if background is None else f"Background: {background:.0f}% of the gland enhances by 20% or more",
        method="" if count else searches,
    )


def other_breast(mri: Mri) -> list[str]:
    return [f"{side.title()} breast: not assessed." for side in READING_ORDER if side not in mri.breasts]


def region(name: str, found: Region, breast: Breast) -> Statement:
    change = ""
    if found.change:
        before_mm = found.change.prior_size_mm
        change = ", new" if before_mm is None else f", was {before_mm:.0f} mm"
    return _statement(
        region_name(name),
        f"{found.size_mm:.0f} mm{change}",
        _position(found, breast),
        f"Early enhancement {found.initial_enhancement_pct:.0f}%"
        + (f", {found.curve}" if found.curve else ""),
        _where_to_look(found, breast),
    )


def comparison(mri: Mri) -> str:
    """Only regions are compared. One that says nothing of the prior must not be read as unchanged."""
    changes = {name: found.change for breast in breasts(mri) for name, found in named_regions(breast).items()}
    prior = f"the MRI of {mri.prior_date}" if mri.prior_date else "the prior MRI"
    if not any(changes.values()):
        return f"Not compared with {prior}." if changes and mri.prior_date else ""
    others = ", ".join(name for name, change in changes.items() if not change)
    return f"Compared with {prior}{f', except {others}' if others else ''}."


def region_methods(mri: Mri) -> str:
    names: dict[str, list[str]] = defaultdict(list)
    for breast in breasts(mri):
        for name, found in named_regions(breast).items():
            names[found.method].append(name)
    return " ".join(f"Method for {', '.join(found)}: {method}." for method, found in names.items())


def one_year(side: Side, scores: BreastScores) -> Statement:
    scored = scores.one_year_score is not None
    group = f", {scores.group} group" if scores.group else ""
    return _statement(
        f"{codes.ONE_YEAR_SCORE.meaning}, {side} breast",
        f"{scores.one_year_score:.3f}{group}" if scored else "none",
        scores.follow_up.advice if scores.follow_up else None,
        scores.note,
        None if scores.diagnostic_score is None else f"Diagnostic score {scores.diagnostic_score:.3f}",
        _calibrated(scores.one_year_risk, MRI_HORIZON_YEARS)
        if scored or scores.diagnostic_score is not None
        else None,
    )


def follow_up(advised: FollowUp) -> Statement:
    return _statement(
        "Follow-up from the BI-RADS reading and the scores, by the stricter breast", advised.advice
    )


def standing(model: ModelUse) -> str:
    if (check := model.validation) and check.auc_interval:
        low, high = check.auc_interval
        claim = (
            f"Validated for this equipment: AUC {check.auc:.2f} ({low:.2f} to {high:.2f}) for its "
            f"{_SCORE_NAMES[check.score]} in {check.women:,} women, {check.cancers:,} with cancer"
        )
    elif model.standing is Standing.DEMO:
        claim = "It is a demo trained on phantoms, and says nothing about a patient"
    else:
        claim = "Trained, but not validated for this equipment"
    return f"Model: {model.name} ({model.version}). {claim}."


def used(findings: Findings) -> str:
    """Views by name, and an MRI by series."""
    names = [density.view.name for density in findings.mammogram.views] if findings.mammogram else []
    if findings.mri:
        names += [
            f"series {name}" for breast in breasts(findings.mri) for name in breast.dynamic.series_names
        ]
    return "; ".join(dict.fromkeys(names))


def left_out(findings: Findings) -> list[str]:
    """One line for each reason."""
    counts = Counter(entry.reason for entry in findings.left_out)
    return [f"{reason.removesuffix('.')} ({_plural(count, 'object')})" for reason, count in counts.items()]


def notes(findings: Findings) -> list[str]:
    """The remarks that the impression does not already make."""
    said = " ".join(impression(findings))
    return [note for note in dict.fromkeys(findings.notes) if note not in said]


def cautions(findings: Findings) -> list[str]:
    """What holds for every result of its kind, and the standing of the numbers that need no model."""
    lines = {
        "This is a phantom, not a patient.": findings.study.is_phantom,
        "Lesions are not looked for on a mammogram.": findings.mammogram,
        "Density and the published risk equations have no local validation.": findings.mammogram,
        "Regions, kinetics, sizes and background have no local validation.": findings.mri,
        NOTICE: True,
    }
    return [line for line, holds in lines.items() if holds]


def replacing(edition: Edition) -> str:
    return f"v{edition.generation}, replaces earlier"


def breasts(mri: Mri) -> list[Breast]:
    return [mri.breasts[side] for side in READING_ORDER if side in mri.breasts]


def named_regions(breast: Breast) -> dict[str, Region]:
    """R1 is the most concerning region of the right breast."""
    return {f"{breast.side.letter}{rank}": found for rank, found in enumerate(breast.regions, 1)}


def region_name(short_name: str) -> str:
    return f"Region {short_name}"


def dense_tissue_name(view: View) -> str:
    return f"Dense tissue {view.name}"


def _statement(title: str, value: str, *details: str | None, method: str = "") -> Statement:
    said = tuple(_sentence(detail) for detail in details if detail)
    return Statement(title, value, said, method and _sentence(f"Method: {method}"))


def _position(found: Region, breast: Breast) -> str | None:
    if (distance_mm := shapes.distance_from_nipple_mm(breast, found)) is None:
        return None
    distance = f"{distance_mm / 10:.0f} cm" if distance_mm >= 10 else "under 1 cm"
    if found.clock_position:
        return f"{found.clock_position} o'clock, {distance} from the nipple"
    return f"Central, {distance} from the nipple"


def _where_to_look(found: Region, breast: Breast) -> str:
    """The image that holds most of it, as a viewer numbers it."""
    frame = breast.dynamic.frames[found.box[0].start + shapes.largest_slice(found)]
    series, image = (text(frame.instance.header, keyword) for keyword in ("SeriesNumber", "InstanceNumber"))
    labels = {"series": series, "image": image, "frame": frame.number}
    return ", ".join(f"{name} {number}" for name, number in labels.items() if number).capitalize()


def _in_thousand(risk: float) -> str:
    return f"{_count(risk)} in 1,000"


def _count(risk: float) -> str:
    return f"{risk * 1000:,.0f}" if risk >= 0.001 else "under 1"


def _range(figure: Figure, written: Callable[[float], str]) -> str | None:
    ends = dict.fromkeys(map(written, figure.range or ()))
    return f"The plausible categories give {' to '.join(ends)}" if len(ends) == 2 else None


def _calibrated(risk: float | None, years: float | None) -> str:
    if risk is None or years is None:
        return "A score is not a risk"
    period = f"{years * 12:.0f}-month" if years % 1 else f"{years:g}-year"
    return f"Calibrated {period} risk if she has had no breast cancer: {_in_thousand(risk)}"


def _by_side(values: Mapping[Side, float], form: str) -> str:
    sides = (
        f"{side} {form.format(values[side]) if side in values else 'not assessed'}" for side in READING_ORDER
    )
    return ", ".join(sides).capitalize()


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def _sentence(words: str) -> str:
    return f"{words.removesuffix('.')}."
