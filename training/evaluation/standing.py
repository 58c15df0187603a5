"""The rules by which a bundle becomes validated, and the record of each attempt in its card."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

import numpy as np
import pandas as pd

from engine.bundle import Bundle, Evaluation, Scales, ScoreName, SourceResult, Standing
from training.evaluation.auc import Auc, paired_test
from training.evaluation.sample import Sample
from training.evaluation.scales import local_scales
from training.evaluation.scored import Origin, Scored

FEWEST_CANCERS = 100  # women, here and below
FEWEST_ON_A_SOURCE = 30  # with cancer, and without
LEAST_AUC = 0.55
MOST_YEARLY_RISK = 0.05  # carriers of BRCA1 reach about 3%
SEVERAL = " + "  # joins the sources of an exam that has more than one
_FURTHER_TITLES = {ScoreName.COMBINED: "score with risk factors", ScoreName.DIAGNOSTIC: "diagnostic score"}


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
    standing: Standing  # these three are the bundle's, afterwards
    validated_for: list[str]
    further_scores: dict[str, list[str]]  # each one's title, with the sources that it is validated for


def attempt(bundle: Bundle, scored: Scored, columns: Mapping[ScoreName, str], *, record: bool) -> Attempt:
    """Judge the bundle, as it was when it gave the scores, by the first of its `columns`."""
    score = next(iter(columns))
    sample, source = _scored_by(scored, columns[score])
    sources = _judge_each(sample, source)
    admission, merit = _admission(bundle, scored), _merit(sample, sources)
    counts = all(rule.met for rule in admission)
    passed = counts and all(rule.met for rule in merit)
    validated = [one.name for one in sources if passed and one.finding is Finding.WORKS]
    withdrawn = [one.name for one in sources if counts and one.finding is Finding.FAILS]
    further = {name: _scored_by(scored, columns[name]) for name in _FURTHER_TITLES if name in columns}
    if bundle.version in scored.triage:
        further[ScoreName.DIAGNOSTIC] = scored.triage[bundle.version]
    works = {name: dict.fromkeys(further, False) for name in withdrawn}
    for name, rows in further.items() if counts else ():
        for where, does in _further_findings(*rows, validated):
            works.setdefault(where, {})[name] = does
    scales, about_scales = _scales(bundle, scored, columns, validated or [one.name for one in sources])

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
        by_source={
            one.name: SourceResult(
                women=one.women, cancers=one.cancers, auc=one.auc.value, auc_interval=one.auc.interval
            )
            for one in sources
            if one.auc
        },
        further_scores=works,
        bases={name: bundle.card.basis([name]) for name in (*(one.name for one in sources), *works)},
        scales=scales or None,
    )
    shown = {name: current.card.further_scores(name) for name in works}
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
        changes_reports=record
        and bool(
            validated or lost or any(current.card.further_scores(name) != shown[name] for name in works)
        ),
        standing=current.card.earned_standing,
        validated_for=current.card.validated_for,
        further_scores={
            _FURTHER_TITLES[name]: [
                source for source in current.card.validated_for if name in current.card.further_scores(source)
            ]
            for name in further
        },
    )


def _scored_by(scored: Scored, title: str) -> tuple[Sample, pd.Series]:
    """The rows that have this score, and their sources."""
    values = scored.scores[title]
    return scored.sample.scored_by(values), scored.rows["source"][values.notna()]


def _judge_each(sample: Sample, source: pd.Series) -> list[SourceFigures]:
    names = sorted(name for name in source.dropna().unique() if SEVERAL not in name)
    return [_judge(name, sample.where((source == name).to_numpy())) for name in names]


def _further_findings(sample: Sample, source: pd.Series, validated: list[str]) -> Iterator[tuple[str, bool]]:
    """Where a further score works and where it fails, by the main score's rules."""
    sources = _judge_each(sample, source)
    passed = all(rule.met for rule in _merit(sample, sources))
    for one in sources:
        if one.finding is Finding.FAILS:
            yield one.name, False
        elif one.finding is Finding.WORKS and passed and one.name in validated:
            yield one.name, True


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
        name=name,
        women=sample.women,
        cancers=sample.women_with_cancer,
        auc=sample.reliable_auc,
        finding=finding,
    )


def _verdict(rules: list[Rule], validated: list[str], lost: list[str]) -> str:
    if validated:
        verdict = f"This cohort validates the model for {'; '.join(validated)}."
    else:
        unmet = next(rule.text for rule in rules if not rule.met)
        verdict = f"This cohort does not validate the model: that takes {unmet}."
    return f"{verdict} It withdraws the validation for {'; '.join(lost)}." if lost else verdict


def _scales(
    bundle: Bundle, scored: Scored, columns: Mapping[ScoreName, str], sources: list[str]
) -> tuple[dict[str, Scales], str]:
    own = scored.sample.scored_by(scored.scores[next(iter(columns.values()))])
    why = _why_no_scales(bundle, scored, own) if sources else "The cohort is too small."
    if why:
        return {}, f"No local percentiles or calibration. {why}"
    ranking = dict(list(columns.items())[:1])
    if title := columns.get(ScoreName.COMBINED):
        texture = scored.scores[columns[ScoreName.TEXTURE]].where(scored.rows["source"].isin(sources))
        combined = scored.scores[title][texture.notna()].to_numpy()
        if _may_take_over(scored.sample.scored_by(texture), combined):
            ranking[ScoreName.COMBINED] = title
    return local_scales(scored, ranking, sources)


def _may_take_over(everyone: Sample, scores: np.ndarray) -> bool:
    """A further score ranks women in reports only if it clears the bar itself, and is not clearly worse."""
    own = everyone.scored_by(scores)
    if own.women_with_cancer < FEWEST_CANCERS or not (_clears(own) and own.is_fair_part_of(everyone)):
        return False
    gain = paired_test(own.score, everyone.score[~np.isnan(scores)], own.cancer, own.woman, own.weight)
    return gain.interval[1] >= 0


def _why_no_scales(bundle: Bundle, scored: Scored, sample: Sample) -> str | None:
    if scored.unrepresentative or bundle.card.cohort.phantom:  # a demo's scores are never more than research
        return scored.unrepresentative
    if not all(rule.met for rule in _admission(bundle, scored)):
        return "The cohort cannot speak for this model."
    if not sample.is_fair_part_of(scored.sample):
        return "The rows that this model scored hold another share of cancers than the cohort."
    cancers = sample.weight @ sample.cancer
    years = sample.weight @ np.nan_to_num(sample.years, nan=scored.horizon_years or 1)
    if cancers > MOST_YEARLY_RISK * years:
        return (
            f"The cohort has over {100 * MOST_YEARLY_RISK:g} cancers a year in 100, which no screening "
            "population has. If cancers were sought out for it, state the sampling weights."
        )
    return None
