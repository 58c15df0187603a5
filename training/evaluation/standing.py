"""The rules by which a bundle becomes validated, and the record of each attempt in its card."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

import numpy as np

from engine.bundle import Bundle, Evaluation, Scales, ScoreName, Standing, Thresholds
from training.evaluation import calibration
from training.evaluation.auc import Auc
from training.evaluation.sample import Sample
from training.evaluation.scored import Origin, Scored
from training.evaluation.shares import effective_size

FEWEST_CANCERS = 100  # women, here and below
FEWEST_ON_A_SOURCE = 30  # with cancer, and without
LEAST_AUC = 0.55
FEWEST_FOR_SCALES = 100  # by their effective number, under weights
MOST_YEARLY_RISK = 0.05  # carriers of BRCA1 reach about 3%
SEVERAL = " + "  # joins the sources of an exam that has more than one


class Finding(StrEnum):
    WORKS = "works"
    FAILS = "fails"
    UNDECIDED = "undecided"


@dataclass(frozen=True, kw_only=True)
class Rule:
    text: str
    met: bool


@dataclass(frozen=True, kw_only=True)
class SourceFigures:
    name: str
    women: int
    cancers: int
    auc: Auc | None
    finding: Finding


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """What one evaluation means for one bundle."""

    name: str
    version: str
    rules: list[Rule]
    sources: list[SourceFigures]
    verdict: str
    scales: str  # what became of local percentiles and the calibration
    recorded: bool
    changes_reports: bool
    standing: Standing  # these two are the bundle's, afterwards
    validated_for: list[str]


def attempt(bundle: Bundle, scored: Scored, columns: Mapping[ScoreName, str], *, record: bool) -> Attempt:
    """Judge the bundle, as it was when it gave the scores, by the first of its `columns`."""
    samples = {name: scored.sample.scored_by(scored.scores[column]) for name, column in columns.items()}
    (score, sample), *_ = samples.items()
    source = scored.rows["source"][scored.scores[columns[score]].notna()]
    sources = [
        _judge(name, sample.where((source == name).to_numpy()))
        for name in sorted(source.dropna().unique())
        if SEVERAL not in name
    ]
    admission, merit = _admission(bundle, scored), _merit(sample, sources)
    counts = all(rule.met for rule in admission)
    passed = counts and all(rule.met for rule in merit)
    validated = [one.name for one in sources if passed and one.finding is Finding.WORKS]
    withdrawn = [one.name for one in sources if counts and one.finding is Finding.FAILS]
    scales, about_scales = _scales(bundle, scored, samples)

    # Scoring takes hours, in which the card may have changed.
    current = Bundle.open(bundle.folder)
    lost = [name for name in withdrawn if current.card.validations(name)]
    evaluation = Evaluation(
        on=date.today(),
        score=score,
        women=sample.women,
        cancers=sample.women_with_cancer,
        auc=sample.auc.value if sample.auc else None,
        auc_interval=sample.auc.interval if sample.auc else None,
        validated_for=tuple(validated),
        withdrawn_for=tuple(withdrawn),
        verdict=_verdict(admission + merit, validated, lost),
        bases={one.name: bundle.card.basis([one.name]) for one in sources},
        scales=scales,
    )
    if record:
        current = current.amended(evaluations=(*current.card.evaluations, evaluation))
    return Attempt(
        name=bundle.card.name,
        version=bundle.version,
        rules=admission + merit,
        sources=sources,
        verdict=evaluation.verdict,
        scales=about_scales,
        recorded=record,
        changes_reports=record and bool(validated or lost),
        standing=current.card.earned_standing,
        validated_for=current.card.validated_for,
    )


def _admission(bundle: Bundle, scored: Scored) -> list[Rule]:
    """What it takes for a cohort to say anything about a bundle, for it or against it."""
    cohort = bundle.card.cohort
    return [
        Rule(text="a model that was not trained on phantoms", met=not cohort.phantom),
        Rule(text="a cohort of real women", met=not scored.phantom),
        Rule(text="scores that the bundle itself gave", met=scored.origin is not Origin.TABLE),
        Rule(text="a card by which its training women are left out", met=cohort.membership is not None),
    ]


def _merit(sample: Sample, sources: list[SourceFigures]) -> list[Rule]:
    return [
        Rule(
            text=f"at least {FEWEST_CANCERS} women with cancer that it was not trained on",
            met=sample.women_with_cancer >= FEWEST_CANCERS,
        ),
        Rule(text=f"an AUC whose 95% interval lies above {LEAST_AUC}", met=_clears(sample)),
        Rule(
            text=f"a device or protocol that shows this by itself, in at least {FEWEST_ON_A_SOURCE} women "
            f"with cancer and {FEWEST_ON_A_SOURCE} without",
            met=any(source.finding is Finding.WORKS for source in sources),
        ),
    ]


def _clears(sample: Sample) -> bool:
    return sample.auc is not None and sample.auc.interval[0] > LEAST_AUC


def _judge(name: str, sample: Sample) -> SourceFigures:
    """A small cohort that just misses the bar is no evidence against a large one that cleared it."""
    finding = Finding.UNDECIDED
    if sample.auc and min(sample.women_with_cancer, sample.women_without) >= FEWEST_ON_A_SOURCE:
        if _clears(sample):
            finding = Finding.WORKS
        elif sample.auc.value <= LEAST_AUC or sample.women_with_cancer >= FEWEST_CANCERS:
            finding = Finding.FAILS
    return SourceFigures(
        name=name, women=sample.women, cancers=sample.women_with_cancer, auc=sample.auc, finding=finding
    )


def _verdict(rules: list[Rule], validated: list[str], lost: list[str]) -> str:
    if validated:
        verdict = f"This cohort validates the model for {'; '.join(validated)}."
    else:
        unmet = next(rule.text for rule in rules if not rule.met)
        verdict = f"This cohort does not validate the model: that takes {unmet}."
    return f"{verdict} It withdraws the validation for {'; '.join(lost)}." if lost else verdict


def _scales(bundle: Bundle, scored: Scored, samples: Mapping[ScoreName, Sample]) -> tuple[Scales | None, str]:
    """Local percentiles and calibrations, with a sentence on what there is and why not the rest."""
    (score, sample), *others = samples.items()
    if why := _why_no_scales(bundle, scored, sample):
        return None, f"No local percentiles or calibration. {why}"
    # A further score ranks women in reports only where it clears the bar itself.
    ranking = {score: sample} | {
        name: other
        for name, other in others
        if name is ScoreName.COMBINED and other.women_with_cancer >= FEWEST_CANCERS and _clears(other)
    }
    percentiles = np.linspace(0, 1, 101)
    scales = Scales(
        thresholds={
            name: Thresholds(quantiles=tuple(one.quantile(percentiles))) for name, one in ranking.items()
        }
    )
    try:
        years = scored.horizon_years or calibration.usual_horizon_years(sample)
        fitted = {name: calibration.fit(one, years)[0] for name, one in ranking.items()}
    except calibration.NotCalibrated as why_not:
        return scales, f"Local percentiles and thresholds, but no calibration. {why_not}"
    about = f"Local percentiles and thresholds, and a calibration to {years:g}-year risk."
    return Scales(thresholds=scales.thresholds, calibrations=fitted), about


def _why_no_scales(bundle: Bundle, scored: Scored, sample: Sample) -> str | None:
    if scored.unrepresentative:
        return scored.unrepresentative
    if not sample.has_auc or effective_size(sample.weight) < FEWEST_FOR_SCALES:
        return "The cohort is too small."
    if bundle.card.cohort.phantom:  # its scores are never more than research
        return None
    if not all(rule.met for rule in _admission(bundle, scored)):
        return "The cohort cannot speak for this model."
    yearly = (
        sample.weight
        @ sample.cancer
        / (sample.weight @ np.nan_to_num(sample.years, nan=scored.horizon_years or 1))
    )
    if yearly > MOST_YEARLY_RISK:
        return (
            f"The cohort has {100 * yearly:.0f} cancers a year in 100, which no screening population has. "
            "If cancers were sought out for it, state the sampling weights."
        )
    return None
