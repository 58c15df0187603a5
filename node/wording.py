"""An assessment in a few labelled lines, for the terminal and the console."""

from collections import Counter
from collections.abc import Iterator

from engine.assessment import Assessment, BreastSummary
from engine.terms import RESEARCH_MARK, Side

Lines = Iterator[tuple[str, str]]


def describe(assessment: Assessment) -> Lines:
    if assessment.research:
        yield "Use", RESEARCH_MARK
    if assessment.reason:
        yield "Not assessed", assessment.reason
    yield from _mammogram(assessment)
    for side in reversed(Side):
        yield from _mri_breast(side, getattr(assessment.breasts, side))
    if (months := assessment.follow_up_months) is not None:
        yield "Follow-up", f"{months} months" if months else "re-evaluate now"
    for reason, count in Counter(item.reason for item in assessment.left_out).items():
        yield "Left out", f"{count} × {reason}"
    yield from (("Note", note) for note in assessment.notes)


def _mammogram(found: Assessment) -> Lines:
    if found.percent_density is None:
        return
    yield "Density", f"{found.percent_density:.0f}%, category {found.density_category}"
    yield "By view", ", ".join(f"{view.view} {view.percent_density:.0f}%" for view in found.views)
    if found.relative_risk is not None:
        spread = _range(found.relative_risk_range, ".2f")
        yield "Relative risk", f"{found.relative_risk:.2f}{spread} times the average for her age (BCSC)"
    if found.five_year_risk is not None:
        risk = f"{found.five_year_risk:.1%}{_range(found.five_year_risk_range, '.1%')}"
        average = f"average {found.five_year_average_risk:.1%}"
        yield "5-year risk", f"{risk} if she has had no breast cancer; {average} (BCSC)"
    if found.gail_five_year_risk is not None:
        yield (
            "Gail risk",
            f"{found.gail_five_year_risk:.1%} in 5 years, {found.gail_lifetime_risk:.1%} to age 90",
        )
    if found.texture_score is not None:
        yield "Texture score", f"{found.texture_score:.3f}"
    if found.combined_score is not None:
        yield "With risk factors", f"{found.combined_score:.3f}"
    if found.texture_percentile is not None:
        # Rounded down, as in the report: 89.6 is not in the top 10%.
        yield "Percentile", f"{int(found.texture_percentile)}{', in the top 10%' * bool(found.in_top_tenth)}"
    if found.texture_risk is not None:
        years = f"{found.texture_risk_horizon_years:g}-year"
        yield "Calibrated risk", f"{years}: {found.texture_risk:.1%} if she has had no breast cancer"


def _mri_breast(side: Side, breast: BreastSummary) -> Lines:
    if breast == BreastSummary() or breast.percent_density is not None:
        return
    facts = [] if breast.regions else ["no region of concern"]
    if breast.fibroglandular_volume_ml is not None:
        facts.append(f"fibroglandular tissue {breast.fibroglandular_volume_ml:.0f} ml")
    if breast.background_enhancement_pct is not None:
        facts.append(f"background enhancement {breast.background_enhancement_pct:.0f}%")
    yield f"{side.title()} breast", ", ".join(facts)
    for number, region in enumerate(breast.regions, 1):
        place = f" at {region.clock_position} o'clock" if region.clock_position else ""
        curve = f", {region.curve}" if region.curve else ""
        before = (
            f", was {region.prior_size_mm:.0f} mm" if region.prior_size_mm else ", new" * bool(region.is_new)
        )
        uptake = f"{region.initial_enhancement_pct:+.0f}%"
        yield f"  Region {number}", f"{region.size_mm:.0f} mm{place}, enhancement {uptake}{curve}{before}"
    if breast.one_year_score is not None:
        group = f", {breast.risk_group} group" if breast.risk_group else ""
        yield "  One-year score", f"{breast.one_year_score:.3f}{group} (only if read as BI-RADS 1–3)"
    if breast.one_year_risk is not None:
        yield "  Risk in 15 months", f"{breast.one_year_risk:.1%}"


def _range(span: tuple[float, float] | None, style: str) -> str:
    return f" ({span[0]:{style}} to {span[1]:{style}})" if span and span[0] < span[1] else ""
