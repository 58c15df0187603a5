"""How well each score ranks women, how the scores compare, and whether that holds in each subgroup."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from training.evaluation.auc import Auc, Difference, paired_test, stratified, unpaired_test
from training.evaluation.operating import Point, flagging
from training.evaluation.roc import sensitivities
from training.evaluation.sample import Sample
from training.evaluation.scored import ANY_CANCER, Scored

AGE_BANDS = {"under 40": 0, "40–49": 40, "50–59": 50, "60–69": 60, "70 and over": 70}
MOST_SOURCES = 20


@dataclass(frozen=True, kw_only=True)
class Performance:
    """For one kind of cancer. As in the texture paper, every other row is a negative."""

    auc: Auc
    top_tenth: Point
    at_90_specificity: Point


@dataclass(frozen=True, kw_only=True)
class ScoreFigures:
    name: str
    rows: int
    outcomes: dict[str, Performance]  # by kind of cancer; lacks those with too few
    sensitivities: list[float]  # its ROC curve for any cancer


@dataclass(frozen=True, kw_only=True)
class Tests:
    paired: Difference  # on the rows that have both scores
    unpaired: Difference  # each score on all its own rows


@dataclass(frozen=True, kw_only=True)
class Comparison:
    first: str
    second: str
    outcomes: dict[str, Tests]


@dataclass(frozen=True, kw_only=True)
class Subgroup:
    name: str
    women: int
    cancers: int  # women with cancer
    auc: Auc | None
    against_the_rest: Difference | None  # unpaired, against the other subgroups' mean AUC


def all_scores(scored: Scored) -> dict[str, np.ndarray]:
    """The scores asked for and then the baselines, without those that too few rows have."""
    own = {"Age": scored.rows["age"], "Density": scored.density}
    baselines = dict(scored.baselines) | {
        name: values for name, values in own.items() if not _is_among(values, scored.scores)
    }
    found = dict(scored.scores.items()) | {
        name: baselines[name] for name in baselines if name not in scored.scores
    }
    arrays = {str(name): values.to_numpy(float) for name, values in found.items()}
    return {name: values for name, values in arrays.items() if scored.sample.scored_by(values).has_auc}


def describe_scores(scored: Scored, scores: Mapping[str, np.ndarray]) -> dict[str, ScoreFigures]:
    kinds = _by_kind(scored)
    return {
        name: describe_score(name, {kind: sample.scored_by(values) for kind, sample in kinds.items()})
        for name, values in scores.items()
    }


def describe_score(name: str, kinds: Mapping[str, Sample]) -> ScoreFigures:
    return ScoreFigures(
        name=name,
        rows=len(kinds[ANY_CANCER]),
        outcomes={kind: _performance(sample, sample.auc) for kind, sample in kinds.items() if sample.auc},
        sensitivities=sensitivities(kinds[ANY_CANCER]),
    )


def compare_scores(
    scored: Scored, scores: Mapping[str, np.ndarray], described: Mapping[str, ScoreFigures]
) -> Iterator[Comparison]:
    """Each score asked for against each other one, and the first against the baselines."""
    for first, second in combinations(scores, 2):
        if first != scored.scores.columns[0] and second not in scored.scores:
            continue
        both = ~np.isnan(scores[first] + scores[second])
        outcomes = {}
        for kind, sample in _by_kind(scored).items():
            if (pairs := sample.where(both)).has_auc:
                values = scores[first][both], scores[second][both]
                outcomes[kind] = Tests(
                    paired=paired_test(*values, pairs.cancer, pairs.woman, pairs.weight),
                    unpaired=unpaired_test(*(described[name].outcomes[kind].auc for name in (first, second))),
                )
        if outcomes:
            yield Comparison(first=first, second=second, outcomes=outcomes)


def subgroups(scored: Scored) -> dict[str, dict[str, np.ndarray]]:
    """The rows of each device, age band and density band."""
    sources = scored.rows["source"]
    largest = sources.value_counts().index[:MOST_SOURCES]
    source = pd.Index(largest).get_indexer(sources)
    source[(source < 0) & sources.notna()] = len(largest)
    age = scored.rows["age"].fillna(-1).to_numpy()
    bands = {
        "device": (source, [*map(str, largest), "all others"]),
        "age": (np.searchsorted(list(AGE_BANDS.values()), age, side="right") - 1, list(AGE_BANDS)),
        "density": scored.density_bands,
    }
    return {
        title: {name: band == at for at, name in enumerate(names) if (band == at).any()}
        for title, (band, names) in bands.items()
        if (band >= 0).any()
    }


def describe_subgroups(sample: Sample, groups: Mapping[str, np.ndarray]) -> Iterator[Subgroup]:
    """The rest are not pooled: their wider range of risk would make every band of density seem the worst."""
    parts = {name: sample.where(rows) for name, rows in groups.items()}
    for name, own in parts.items():
        auc = own.reliable_auc
        rest = [other.reliable_auc for other in parts.values() if other is not own and other.reliable_auc]
        yield Subgroup(
            name=name,
            women=own.women,
            cancers=own.women_with_cancer,
            auc=auc,
            against_the_rest=unpaired_test(auc, stratified(rest)) if auc and rest else None,
        )


def _by_kind(scored: Scored) -> dict[str, Sample]:
    return {kind: replace(scored.sample, cancer=rows) for kind, rows in scored.cancers.items()}


def _is_among(values: pd.Series, scores: pd.DataFrame) -> bool:
    """Whether a baseline was asked for as a score. Density categories are counted from 1 there."""
    return any(
        score.isna().equals(values.isna()) and (score - values).nunique() == 1 for _, score in scores.items()
    )


def _performance(sample: Sample, auc: Auc) -> Performance:
    return Performance(
        auc=auc,
        top_tenth=flagging(sample, "above percentile 90", float(sample.quantile(0.9))),
        at_90_specificity=flagging(
            sample, "specificity at least 90%", float(sample.quantile(0.9, healthy=True))
        ),
    )
