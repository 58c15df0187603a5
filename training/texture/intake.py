"""From registry tables and DICOM folders to the women that training starts from (the paper's figure 1)."""

import io
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from engine.errors import InputError
from engine.mammography.exclusions import is_mammogram
from engine.mammography.texture.card import STATISTICS_VIEWS, Intensity, Statistics
from engine.study import StoredStudy
from engine.terms import Side
from training.archive import match_studies, studies_with
from training.checkpoints import seeded, write_work_file
from training.cohort import Cohort, Outcome, first_reason, read_cohort
from training.progress import console
from training.texture.cache import VIEWS_OF, Entry, ViewCache
from training.texture.recipe import Recipe

BAD_ROW = "bad row"
EXCLUDING_COLUMNS = ("earlier_cancer", "artefacts", "clips")
MOST_WOMEN_WITH_ONE_ID = 4  # an ID that more women share is an anonymiser's placeholder
_TEXT = ("exclusion", "patient_id", "dicom_patient_id", "study_uid", "file", "device", "outcome")
_COUNTS = ("age", "year", "views", "usable_views")
_OTHER = ("cohort", "line", "weight", "clips", "percent_density", "phantom", "fit_for_training")


@dataclass(frozen=True)
class Source:
    table: Path
    dicom: Path


@dataclass(frozen=True, eq=False)
class Intake:
    """`rows` has every line of every table, by `cohort` (from 1) and `line`, with its `exclusion` if any."""

    rows: pd.DataFrame
    statistics: Statistics

    @property
    def women(self) -> pd.DataFrame:
        """Those with usable images, one exam each.

        Those who are not `fit_for_training`, for clips or the side of their cancer, are in no fold's
        training or validation. The risk-factor network needs them, or it would never see a clip.
        """
        kept = self.rows[self.rows["fit_for_training"].notna()]
        return kept.astype(dict.fromkeys(_COUNTS, int) | {"phantom": bool, "fit_for_training": bool})

    def save(self, path: Path) -> None:
        content = {"rows": self.rows.to_json(orient="records"), "statistics": self.statistics.model_dump()}
        write_work_file(path, json.dumps(content).encode())

    @classmethod
    def load(cls, path: Path) -> "Intake":
        content = json.loads(path.read_bytes())
        return cls(
            pd.read_json(io.StringIO(content["rows"]), dtype=False), Statistics(**content["statistics"])
        )


def take_in(
    sources: Sequence[Source], recipe: Recipe, cache: ViewCache, processes: int, skip_bad_rows: bool
) -> Intake:
    """Check the tables, find and cache one study for each woman, and apply the exclusions."""
    cohorts = [read_cohort(source.table) for source in sources]
    _check_tables(sources, cohorts, skip_bad_rows)
    rng = seeded(recipe.seed, "intake")
    folders = dict.fromkeys(source.dicom for source in sources)
    studies_in = {folder: studies_with(folder, is_mammogram) for folder in folders}
    exams = pd.concat(
        [
            _with_studies(cohort.exams, studies_in[source.dicom]).reset_index().assign(cohort=number)
            for number, (source, cohort) in enumerate(zip(sources, cohorts, strict=True), 1)
        ],
        ignore_index=True,
    )
    least_years = recipe.curation.least_follow_up_years
    # A calendar year may be a day short of 365.25.
    too_short = (exams["outcome"] == Outcome.HEALTHY) & (exams["follow_up_years"] < least_years - 1 / 365)
    _exclude(exams, first_reason({f"followed for under {least_years:g} years": too_short}))
    _exclude(exams, _second_exams(exams[exams["exclusion"].isna()], rng))

    chosen = exams[exams["exclusion"].isna()]
    files = pd.Series(cache.fill(list(chosen["study"]), processes), chosen.index, dtype=object)
    entries = files.map(cache.entry)
    _exclude(exams, entries.map(lambda entry: entry.exclusion))
    women = exams[exams["exclusion"].isna()]
    if women.empty:
        raise InputError(f"No woman is left to train on: {_tally(exams['exclusion'])}.")
    women = _with_usable_views(_with_images(women.assign(file=files), entries[women.index]))

    bad_rows = [
        pd.DataFrame({"cohort": number, "line": sorted({problem.line for problem in cohort.problems})})
        for number, cohort in enumerate(cohorts, 1)
    ]
    excluded = exams.drop(women.index)[["cohort", "line", "exclusion"]]
    rows = pd.concat([pd.concat(bad_rows).assign(exclusion=BAD_ROW), excluded, women], ignore_index=True)
    rows = rows.astype({"line": int})[[*_TEXT, *_COUNTS, *_OTHER]]
    return Intake(rows, _statistics(list(entries[women.index]), rng))


def _check_tables(sources: Sequence[Source], cohorts: Sequence[Cohort], skip: bool) -> None:
    for source, cohort in zip(sources, cohorts, strict=True):
        if "diagnosis_side" not in cohort.present:
            raise InputError(
                f"{source.table} has no column diagnosis_side, which tells the cancer-free breast."
            )
        if cohort.problems:
            console.out("\n".join(f"{source.table}, {problem}." for problem in cohort.problems))
        if absent := [name for name in EXCLUDING_COLUMNS if name not in cohort.present]:
            console.out(
                f"{source.table} has no column {' or '.join(absent)}, so no one is left out for that."
            )
    if (count := sum(cohort.bad_rows for cohort in cohorts)) and not skip:
        raise InputError(f"Bad rows: {count:,}. Mend them, or leave those women out with --skip-bad-rows.")


def _with_studies(exams: pd.DataFrame, studies: Sequence[StoredStudy]) -> pd.DataFrame:
    matches = match_studies(exams, studies)
    exclusion = exams["exclusion"].astype(object).combine_first(matches["unmatched"])
    return exams.assign(study=matches["study"], exclusion=exclusion.astype(object))


def _exclude(exams: pd.DataFrame, reasons: pd.Series) -> None:
    exams["exclusion"] = exams["exclusion"].combine_first(reasons.astype(object)).astype(object)


def _second_exams(exams: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
    """All but one random exam of each woman, whether the table or the headers show that they are hers."""
    shuffled = exams.sample(frac=1, random_state=rng)
    in_table = shuffled.duplicated(["cohort", "woman"])
    headers = pd.DataFrame(
        [(study.uid, study.patient_id, study.birth_date) for study in shuffled.loc[~in_table, "study"]],
        index=shuffled.index[~in_table],
        columns=["uid", "id", "born"],
    )
    telling = (headers["id"] != "") & (
        headers.groupby("id")["id"].transform("size") <= MOST_WOMEN_WITH_ONE_ID
    )
    in_headers = headers.duplicated("uid") | (headers.duplicated(["id", "born"]) & telling)
    return first_reason(
        {
            "another exam of hers was drawn": in_table,
            "the same woman as another row, by the DICOM headers": in_headers.reindex(
                shuffled.index, fill_value=False
            ),
        }
    )


def _with_images(women: pd.DataFrame, entries: Sequence[Entry]) -> pd.DataFrame:
    return women.assign(
        study_uid=[study.uid for study in women["study"]],
        dicom_patient_id=[study.patient_id for study in women["study"]],
        year=women["exam_date"].dt.year,
        clips=women["clips"].astype(float),
        views=[sum(1 << place for place in entry.views) for entry in entries],
        device=[" and ".join(sorted({view.device for view in entry.views.values()})) for entry in entries],
        percent_density=[entry.percent_density for entry in entries],
        phantom=[entry.phantom for entry in entries],
    )


def _with_usable_views(women: pd.DataFrame) -> pd.DataFrame:
    """No view of a breast that has a clip, or will have a cancer, is trained on."""
    cancer, side = women["outcome"] != Outcome.HEALTHY, women["diagnosis_side"]
    cancer_free = women["views"] & sum(VIEWS_OF[each] * (~cancer | (side == each.other)) for each in Side)
    usable = cancer_free & sum(VIEWS_OF[each] * ~women[f"clips_{each}"] for each in Side)
    exclusion = first_reason(
        {
            "cancer in both breasts, or side not given": cancer & ~side.isin(list(Side)),
            "no view of the cancer-free breast": cancer_free == 0,
            "clips in both breasts or the cancer-free one, or side not given": usable == 0,
        }
    )
    return women.assign(usable_views=usable, exclusion=exclusion.astype(object), fit_for_training=usable > 0)


def _statistics(entries: Sequence[Entry], rng: np.random.Generator) -> Statistics:
    def pooled(views: list[tuple[int, float, float]]) -> Intensity:
        return Intensity.pooled([views[index] for index in rng.permutation(len(views))[:STATISTICS_VIEWS]])

    by_device = defaultdict(list)
    for entry in entries:
        for view in (*entry.views.values(), *entry.shown_instead):
            by_device[view.device].append(view.moments)
    return Statistics(
        training=pooled([view.moments for entry in entries for view in entry.views.values()]),
        devices={device: pooled(views) for device, views in by_device.items()},
    )


def _tally(reasons: pd.Series) -> str:
    return "; ".join(f"{reason} ({n:,})" for reason, n in reasons.value_counts().items()) or "no good row"
