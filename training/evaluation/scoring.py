"""A cohort table joined with the scores that bundles give its exams, and with the published risk models."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from engine.bundle import Bundle, Kind, ScoreName
from engine.clinical import ClinicalRow
from engine.errors import InputError
from engine.risk.estimate import estimate_risk
from engine.study import Patient
from engine.terms import Category, Population, Side
from training.archive import match_studies
from training.cohort import Outcome
from training.evaluation.readings import Images, Reading, Shadow
from training.evaluation.registry import MRI_HORIZON_YEARS, STANDARD_COLUMNS, read_registry, seen_in_training
from training.evaluation.request import Request
from training.evaluation.sample import Sample
from training.evaluation.scored import Scored, StatedRisk, count_reasons, sample_of, standard_rows
from training.evaluation.shares import share
from training.evaluation.standing import SEVERAL
from training.progress import track

SEEN = "she may have been in training (a few in 100 women match by chance)"
_TITLES = {
    Kind.TEXTURE: {ScoreName.TEXTURE: "Texture score", ScoreName.COMBINED: "Texture with risk factors"},
    Kind.MRI: {ScoreName.ONE_YEAR: "One-year score", ScoreName.IMAGES_ONLY: "Demographics held constant"},
}
_PUBLISHED = ["Age and density (BCSC relative risk)", "BCSC 5-year risk", "Gail 5-year risk"]


def score_cohort(
    table: Path,
    bundles: Sequence[Bundle],
    source: Images | Shadow,
    request: Request,
    population: Population | None = None,
) -> Scored:
    kind = _kind_of(bundles)
    registry = read_registry(table, kind, request.columns(STANDARD_COLUMNS[kind]))
    bad_rows = request.count_bad_rows(table, registry.problems)
    others = request.values(table, registry.rows, registry.present, STANDARD_COLUMNS[kind])
    rows = registry.rows.join(match_studies(registry.rows, source.studies))
    unread = rows["unmatched"].mask(seen_in_training(bundles, rows, rows["study"]), SEEN)
    if isinstance(source, Shadow):
        unread = unread.replace({"no study in the folder": "the node has no score for it"})
    wanted = unread.isna() & (rows["exclusion"].isna() | rows["diagnosis"].notna())
    rows = rows.join(_read(rows[wanted], source, bundles[0]))

    columns = _columns(bundles)
    scores = pd.DataFrame(
        {
            title: _values(rows, bundle, name)
            for bundle, own in zip(bundles, columns, strict=True)
            for name, title in own.items()
        }
    ).join(others)
    unscored = rows["unscored"].where(scores.iloc[:, 0].isna())
    reasons = rows["exclusion"].fillna(unread).fillna(unscored)
    used, weighted = reasons.isna(), "weight" in registry.present
    published = _published(rows[used], population) if kind is Kind.TEXTURE else pd.DataFrame()
    risks = {name: StatedRisk(risks, 5) for name, risks in published.items() if "5-year" in str(name)}
    if kind is Kind.MRI and isinstance(source, Images):
        from training.evaluation.localisation import locate

        rows["located"] = locate(rows, used, source.assessor)
    cancers = (rows["outcome"][used] != Outcome.HEALTHY).sum()
    unrepresentative = request.unrepresentative(weighted=weighted, bad_rows=bad_rows, cancers=cancers)
    return Scored(
        origin=source.origin,
        rows=standard_rows(rows[used]),
        scores=scores[used],
        bundle_columns=columns,
        baselines={str(name): values for name, values in published.items()},
        risks=dict(_risks_in_use(bundles[0], columns[0], scores[used], rows["source"][used]))
        | risks
        | request.stated_risks(others[used]),
        per_breast=kind is Kind.MRI,
        weighted=weighted,
        unrepresentative=unrepresentative or _lost_unevenly(rows, used),
        horizon_years=MRI_HORIZON_YEARS if kind is Kind.MRI else request.horizon_years,
        left_out=count_reasons(reasons, bad_rows),
        phantom=bool(rows["phantom"].eq(True).any()),
        triage=_triage(rows, bundles[0]),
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


def _read(rows: pd.DataFrame, source: Images | Shadow, bundle: Bundle) -> pd.DataFrame:
    exams = rows.drop_duplicates("study")
    pairs = track(zip(exams["study"], exams["clinical"], strict=True), "Scoring", len(exams))
    readings = {study: source.read(study, clinical) for study, clinical in pairs}
    return pd.DataFrame(
        [_described(readings[study], bundle) for study in rows["study"]],
        rows.index,
        ["reading", "phantom", "source", "unscored", "density", "category"],
        dtype=object,
    )


def _described(reading: Reading, bundle: Bundle) -> tuple:
    sources = sorted({source for score in reading.scores for source in score.sources})
    own = {score.basis for score in reading.scores if score.bundle_version == bundle.version}
    stale = own and bundle.card.basis(sources) not in own
    why = "scored before the device's statistics changed" if stale else reading.unscored
    source = SEVERAL.join(sources) or None
    return (
        reading,
        reading.phantom,
        source,
        why or "the model gave no score",
        reading.percent_density,
        reading.category,
    )


def _values(rows: pd.DataFrame, bundle: Bundle, name: ScoreName) -> pd.Series:
    """The scores that the bundle, as it is today, gave."""
    basis = cache(bundle.card.basis)

    def value(reading: Reading, side: Side | None) -> float | None:
        own = (score for score in reading.scores if (score.name, score.side) == (name, side))
        return next((score.value for score in own if score.basis == basis(score.sources)), None)

    read = rows.dropna(subset="reading")
    return pd.Series(list(map(value, read["reading"], read["side"])), read.index, float).reindex(rows.index)


def _published(rows: pd.DataFrame, population: Population | None) -> pd.DataFrame:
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

    found = list(map(figures, rows["age"].tolist(), rows["clinical"], rows["category"]))
    return pd.DataFrame(found, rows.index, _PUBLISHED, dtype=float).dropna(axis="columns", how="all")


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
    cancer, eligible = rows["outcome"] != Outcome.HEALTHY, rows["exclusion"].isna()
    scored, listed = (share(cancer[at].to_numpy(), rows["weight"][at].to_numpy()) for at in (used, eligible))
    if scored and listed and not scored.interval[0] <= listed.value <= scored.interval[1]:
        return (
            f"Cancers are {scored.value:.1%} of the rows that could be scored but {listed.value:.1%} of the "
            "table's, so those rows are not a fair sample."
        )
    return None


def _triage(rows: pd.DataFrame, bundle: Bundle) -> Sample | None:
    scores = _values(rows[rows["diagnosis"].notna()], bundle, ScoreName.DIAGNOSTIC).dropna()
    known = rows.loc[scores.index]
    return sample_of(standard_rows(known), scores, known["diagnosis"] == 1) if len(known) else None
