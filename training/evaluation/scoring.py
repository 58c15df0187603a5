"""A cohort table joined with the scores that bundles give its exams, and with the published risk models."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from engine.bundle import Bundle, Kind, ScoreName
from engine.clinical import ClinicalRow
from engine.errors import InputError
from engine.risk.estimate import estimate_risk
from engine.study import Patient
from engine.terms import MRI_HORIZON_YEARS, Category, Population, Side
from training.archive import match_studies
from training.cohort import Outcome
from training.evaluation.readings import Images, Reading, Shadow
from training.evaluation.registry import STANDARD_COLUMNS, read_registry, seen_in_training
from training.evaluation.request import Request
from training.evaluation.sample import Sample
from training.evaluation.scored import Scored, StatedRisk, count_reasons, sample_of, standard_rows
from training.evaluation.standing import SEVERAL
from training.progress import track

SEEN = "she may have been in training (a few in 100 women match by chance)"
_TITLES = {
    Kind.TEXTURE: {ScoreName.TEXTURE: "Texture score", ScoreName.COMBINED: "Texture with risk factors"},
    Kind.MRI: {ScoreName.ONE_YEAR: "One-year score", ScoreName.IMAGES_ONLY: "Demographics held constant"},
}
_FIVE_YEAR = ["BCSC 5-year risk", "Gail 5-year risk"]
_PUBLISHED = ["BCSC relative risk", *_FIVE_YEAR]
_PARTS = ["reading", "phantom", "source", "unscored", "density", "category"]


def score_cohort(
    table: Path,
    bundles: Sequence[Bundle],
    source: Images | Shadow,
    request: Request,
    population: Population | None = None,
) -> Scored:
    kind = _kind_of(bundles)
    if kind is Kind.MRI:
        request = replace(request, horizon_years=MRI_HORIZON_YEARS)
    registry = read_registry(table, kind, request.columns(STANDARD_COLUMNS[kind]))
    bad_rows = request.count_bad_rows(table, registry.problems)
    others = request.values(table, registry.rows, registry.present, STANDARD_COLUMNS[kind])
    columns = _columns(bundles)
    ours = {*_PUBLISHED, *(title for own in columns for title in own.values())}
    if taken := sorted(ours.intersection(others.columns)):
        raise InputError(f"The report has a score of its own called {taken[0]}. Rename the column.")
    rows = _with_readings(registry.rows, bundles, source)
    scores = pd.DataFrame(
        {
            title: _values(rows, bundle, name)
            for bundle, own in zip(bundles, columns, strict=True)
            for name, title in own.items()
        }
    ).join(others)
    reasons = rows["exclusion"].fillna(rows["unscored"].where(scores.iloc[:, 0].isna()))
    used, weighted = reasons.isna(), "weight" in registry.present
    if kind is Kind.MRI and isinstance(source, Images):
        from training.evaluation.localisation import locate

        rows["located"] = locate(rows, used, source.assessor)
    published = _published(rows[used], population) if kind is Kind.TEXTURE else {}
    risks = dict(_risks_in_use(bundles[0], columns[0], scores[used], rows["source"][used]))
    risks |= {name: StatedRisk(published[name], 5) for name in _FIVE_YEAR if name in published}
    unrepresentative = request.unrepresentative(rows["outcome"][used], bad_rows, weighted=weighted)
    return Scored(
        origin=source.origin,
        rows=standard_rows(rows[used]),
        scores=scores[used],
        bundle_columns=columns,
        baselines=published,
        risks=risks | request.stated_risks(others[used]),
        per_breast=kind is Kind.MRI,
        weighted=weighted,
        unrepresentative=unrepresentative or registry.unrepresentative or _lost_unevenly(rows, used),
        horizon_years=request.horizon_years,
        left_out=count_reasons(reasons, bad_rows),
        phantom=bool(rows["phantom"].eq(True).any()),
        triage={bundle.version: _triage(rows, bundle) for bundle in bundles if kind is Kind.MRI},
    )


def _kind_of(bundles: Sequence[Bundle]) -> Kind:
    if len({bundle.card.kind for bundle in bundles}) > 1:
        raise InputError("A cohort is of mammograms or of MRI. Evaluate each kind of bundle by itself.")
    if len({bundle.version for bundle in bundles}) < len(bundles):
        raise InputError("Two of the bundles have the same weights. Name each model once.")
    return bundles[0].card.kind


def _columns(bundles: Sequence[Bundle]) -> list[dict[ScoreName, str]]:
    suffixes = [f", model {number}" for number in range(1, len(bundles) + 1)] if len(bundles) > 1 else [""]
    return [
        {name: title + suffix for name, title in _TITLES[bundle.card.kind].items()}
        for bundle, suffix in zip(bundles, suffixes, strict=True)
    ]


def _with_readings(rows: pd.DataFrame, bundles: Sequence[Bundle], source: Images | Shadow) -> pd.DataFrame:
    """Adds each row's `study`, its `reading` with the parts of it, and why it would be `unscored`."""
    rows = rows.join(match_studies(rows, source.studies))
    absent = {"no study in the folder": "the node has no score for it"} if isinstance(source, Shadow) else {}
    shared = rows["study"].notna() & rows.assign(key=rows["study"].map(id)).duplicated(
        ["key", "side"], keep=False
    )
    unread = rows["unmatched"].replace(absent).mask(shared, "another row names the same study")
    unread = unread.mask(seen_in_training(bundles, rows, rows["study"]), SEEN)

    wanted = rows[unread.isna() & (rows["exclusion"].isna() | rows["diagnosis"].notna())]
    exams = dict(zip(wanted["study"], wanted["clinical"], strict=True))
    version, basis = bundles[0].version, cache(bundles[0].card.basis)
    parts = {
        study: _parts(source.read(study, clinical), version, basis)
        for study, clinical in track(exams.items(), "Scoring")
    }
    rows = rows.join(pd.DataFrame([parts[study] for study in wanted["study"]], wanted.index, _PARTS, object))
    return rows.assign(unscored=unread.fillna(rows["unscored"]))


def _parts(reading: Reading, version: str, basis: Callable[[tuple[str, ...]], str]) -> tuple:
    sources = tuple(sorted({source for score in reading.scores for source in score.sources}))
    own = {score.basis for score in reading.scores if score.bundle_version == version}
    stale = own and basis(sources) not in own
    why = (
        "scored before the device's statistics changed"
        if stale
        else reading.unscored or "the model gave no score"
    )
    return reading, reading.phantom, SEVERAL.join(sources), why, reading.percent_density, reading.category


def _values(rows: pd.DataFrame, bundle: Bundle, name: ScoreName) -> pd.Series:
    """The scores that the bundle, as it is today, gave."""
    basis = cache(bundle.card.basis)

    def value(reading: Reading, side: Side | None) -> float | None:
        own = (score for score in reading.scores if (score.name, score.side) == (name, side))
        return next((score.value for score in own if score.basis == basis(score.sources)), None)

    read = rows.dropna(subset="reading")
    return pd.Series(list(map(value, read["reading"], read["side"])), read.index, float).reindex(rows.index)


def _published(rows: pd.DataFrame, population: Population | None) -> dict[str, pd.Series]:
    """What the node would report of each woman with no model, where it would."""

    @cache
    def figures(age_years: int, clinical: ClinicalRow, category: Category | None) -> list[float | None]:
        if not category:
            return [None] * len(_PUBLISHED)
        patient = Patient(id="", name="", sex="F", birth_date=None, age_years=age_years)
        risk = estimate_risk(patient, clinical, category, (), site_population=population)
        return [
            figure.value if figure else None
            for figure in (risk.relative, risk.five_year, risk.gail_five_year)
        ]

    each = map(figures, rows["age"].tolist(), rows["clinical"], rows["category"])
    found = pd.DataFrame(each, rows.index, _PUBLISHED, float)
    return {name: found[name] for name in _PUBLISHED if found[name].notna().any()}


def _risks_in_use(
    bundle: Bundle, columns: dict[ScoreName, str], scores: pd.DataFrame, sources: pd.Series
) -> Iterator[tuple[str, StatedRisk]]:
    """The risks by each calibration that the bundle already has."""
    for source in sources.unique():
        for name, calibration in bundle.scales_for(set(source.split(SEVERAL))).calibrations.items():
            risks = scores.loc[sources == source, columns[name]].dropna().map(calibration.risk_of)
            title = f"{columns[name]} on {source}, as calibrated before"
            yield title, StatedRisk(risks.reindex(scores.index), calibration.horizon_years)


def _lost_unevenly(rows: pd.DataFrame, used: pd.Series) -> str | None:
    """A consecutive table is no consecutive cohort if, say, only a sample of the healthy have images."""
    eligible = rows["exclusion"].isna()
    listed = sample_of(
        standard_rows(rows[eligible]), used[eligible], rows["outcome"][eligible] != Outcome.HEALTHY
    )
    if listed.where(used[eligible].to_numpy()).is_fair_part_of(listed):
        return None
    return "The rows that could be scored hold another share of cancers than the table: not a fair sample."


def _triage(rows: pd.DataFrame, bundle: Bundle) -> tuple[Sample, pd.Series]:
    scores = _values(rows[rows["diagnosis"].notna()], bundle, ScoreName.DIAGNOSTIC).dropna()
    known = rows.loc[scores.index]
    return sample_of(standard_rows(known), scores, known["diagnosis"] == 1), known["source"]
