"""A whole training run: intake, reference models, filtering, the ensemble, risk factors and the bundle.

Everything that it finishes stays in the work folder, so the same call resumes it.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from engine.bundle import CARD_FILE, Bundle, Card, Kind, Standing
from engine.devices import choose_device
from engine.errors import InputError
from engine.mammography.texture.card import NETWORK_WEIGHTS, RISK_FACTOR_WEIGHTS
from training.checkpoints import claim_folder, seeded, write_work_file
from training.cohort import Outcome
from training.membership import summarize_cohort
from training.progress import console
from training.texture.batches import Loader
from training.texture.cache import ViewCache
from training.texture.combining import fit_risk_factors
from training.texture.curation import FOLDS, filter_noise, identify_noise
from training.texture.figures import draw_convergence, draw_flow, flow
from training.texture.fitting import Fitted, Job, fit
from training.texture.initial import initial_network
from training.texture.intake import Intake, Source, take_in
from training.texture.leaks import find_leaks
from training.texture.recipe import Recipe

ENSEMBLE = "ensemble"


@dataclass(frozen=True, eq=False)
class Run:
    sources: Sequence[Source]
    recipe: Recipe
    work: Path
    device: str = "auto"
    processes: int = 1
    skip_bad_rows: bool = False

    def prepare(self) -> None:
        """Check the tables and cache the views. Until training begins, each call looks at them afresh."""
        initial_network(self.recipe.fitting.initial_weights)  # fails now, and not after hours
        choose_device(self.device)
        self.work.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self._networks.is_dir():
            self._claim()
            self._restore_cache()
        else:
            self._take_in().save(self._intake_file)
        self._report()
        for cohort in self._cohorts:
            self._first_stage(cohort)
        for leak in find_leaks(self.intake.women):
            console.out(f"Warning: {leak} The networks may learn that in place of risk.", style="yellow")

    def train(self, out: Path) -> Bundle:
        """Do all that is not yet done, and write the bundle."""
        if (out / CARD_FILE).exists():
            raise InputError(f"{out} already holds a bundle. Name another folder.")
        self.prepare()
        out.mkdir(parents=True, exist_ok=True)
        self._claim()
        ensemble = self._fit_all()
        scores = pd.concat(fitted.scores for fitted in ensemble)
        self._report(self.curated.assign(out_of_fold_score=scores))
        return self._bundle(out, ensemble, scores)

    def train_fold(self, fold: int) -> bool:
        """Fit what can be fitted of one fold. False when its ensemble network must wait for other folds."""
        if not (self._intake_file.is_file() and self._is_cached()):
            self.prepare()
        self._claim()
        for jobs in self._reference_jobs.values():
            fit(jobs[fold - 1])
        if not all(Fitted.load(job.checkpoint) for jobs in self._reference_jobs.values() for job in jobs):
            return False
        fit(self._ensemble_jobs[fold - 1])
        return True

    @cached_property
    def intake(self) -> Intake:
        return Intake.load(self._intake_file)

    @cached_property
    def loader(self) -> Loader:
        return Loader(self._cache, self.intake.statistics, choose_device(self.device))

    @cached_property
    def curated(self) -> pd.DataFrame:
        """Every woman with her place in the ensemble's folds. Cohorts are curated apart, then joined."""
        curated = pd.concat(map(self._second_stage, self._cohorts))
        aside = self.intake.women.drop(curated.index)
        # No network trains on these, so any may score them.
        folds = [FOLDS[turn % len(FOLDS)] for turn in range(len(aside))]
        return pd.concat([curated, aside.assign(fold=folds, matched_to=-1, training_views=0, filtered=False)])

    @property
    def _cohorts(self) -> range:
        return range(1, len(self.sources) + 1)

    @property
    def _cache(self) -> ViewCache:
        return ViewCache(self.work / "views", self.recipe.geometry)

    @property
    def _networks(self) -> Path:
        return self.work / "networks"

    @cached_property
    def _inputs(self) -> dict[str, object]:
        try:
            tables = [hashlib.sha256(source.table.read_bytes()).hexdigest() for source in self.sources]
        except OSError as error:
            raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from error
        return {"tables": tables} | self.recipe.model_dump(mode="json", exclude={"name"})

    @property
    def _intake_file(self) -> Path:
        return self.work / f"intake_{hashlib.sha256(repr(self._inputs).encode()).hexdigest()[:12]}.json"

    def _claim(self) -> None:
        claim_folder(self._networks, self._inputs)

    def _take_in(self) -> Intake:
        return take_in(self.sources, self.recipe, self._cache, self.processes, self.skip_bad_rows)

    def _is_cached(self) -> bool:
        return all(map(self._cache.holds, self.intake.women["file"]))

    def _restore_cache(self) -> None:
        """Scratch disks get purged. The women stay those that training began with."""
        if self._is_cached():
            return
        self._take_in()
        if not self._is_cached():
            raise InputError(
                f"Views are gone from {self._cache.folder}, and their DICOM files have changed since "
                f"training began. Move {self._networks} away to start afresh."
            )

    def _fit_for_training(self, cohort: int) -> pd.DataFrame:
        women = self.intake.women
        return women[(women["cohort"] == cohort) & women["fit_for_training"]]

    def _first_stage(self, cohort: int) -> pd.DataFrame:
        women, rng = self._fit_for_training(cohort), seeded(self.recipe.seed, "first stage", cohort)
        return self._checked(women.join(identify_noise(women, self.recipe.curation, rng)), cohort)

    def _second_stage(self, cohort: int) -> pd.DataFrame:
        if cohort not in self._reference_jobs:
            return self._first_stage(cohort)
        risk = pd.concat(fit(job).scores for job in self._reference_jobs[cohort])
        women, rng = self._fit_for_training(cohort), seeded(self.recipe.seed, "second stage", cohort)
        split = filter_noise(women, risk, self.recipe.curation, rng)
        return self._checked(women.join(split).assign(reference_risk=risk), cohort)

    def _checked(self, women: pd.DataFrame, cohort: int) -> pd.DataFrame:
        if (matched := (women["matched_to"] == women.index).sum()) < len(FOLDS):
            raise InputError(
                f"{self.sources[cohort - 1].table} has {matched} cancers with a healthy woman of like age, "
                f"and each of the {len(FOLDS)} folds needs one."
            )
        return women

    @cached_property
    def _reference_jobs(self) -> dict[int, list[Job]]:
        cohorts = self._cohorts if self.recipe.curation.reference_epochs else ()
        return {n: self._jobs(f"reference {n}", self._first_stage(n), is_reference=True) for n in cohorts}

    @cached_property
    def _ensemble_jobs(self) -> list[Job]:
        return self._jobs(ENSEMBLE, self.curated, is_reference=False)

    def _jobs(self, stage: str, women: pd.DataFrame, is_reference: bool) -> list[Job]:
        return [
            Job(stage, fold, women, self.recipe, self.loader, self._networks, is_reference) for fold in FOLDS
        ]

    def _all_jobs(self) -> Iterator[Job]:
        """The ensemble's folds can be drawn only when the reference models are fitted."""
        for jobs in self._reference_jobs.values():
            yield from jobs
        yield from self._ensemble_jobs

    def _fit_all(self) -> list[Fitted]:
        """The ensemble. The convergence plots are drawn again after each stage."""
        later_work = sum(job.work for jobs in self._reference_jobs.values() for job in jobs)
        later_work += len(FOLDS) * self.recipe.fitting.epochs * len(self.intake.women)
        stages = defaultdict(list)
        for job in self._all_jobs():
            later_work -= job.work
            stages[job.stage].append(fit(job, later_work))
            if job.fold == FOLDS[-1]:
                draw_convergence(stages, self.work / "convergence.png")
        return stages[ENSEMBLE]

    def _report(self, curated: pd.DataFrame | None = None) -> None:
        """The flow charts, and what became of each line. Nothing in them names a woman."""
        rows = self.intake.rows
        for cohort, source in zip(self._cohorts, self.sources, strict=True):
            steps = flow(rows[rows["cohort"] == cohort], curated)
            draw_flow(steps, self.work / f"flow_{cohort}.png")
            shown = [source.table, *steps] if curated is None else steps[-1:]
            console.out("\n".join(map(str, shown)))
        fates = rows[["cohort", "line", "outcome", "exclusion"]]
        if curated is not None:
            columns = curated.filter(["fold", "reference_risk", "filtered", "out_of_fold_score"])
            fates = fates.join(columns.assign(trained_on=curated["matched_to"] >= 0).convert_dtypes())
        write_work_file(
            self.work / "rows.csv", fates.sort_values(["cohort", "line"]).to_csv(index=False).encode()
        )

    def _bundle(self, out: Path, ensemble: Sequence[Fitted], out_of_fold: pd.Series) -> Bundle:
        """With no thresholds: no woman here was scored by all five networks without having trained some."""
        women = self.intake.women
        weights = {
            n: fitted.network().state_dict() for n, fitted in zip(NETWORK_WEIGHTS, ensemble, strict=True)
        }
        if network := fit_risk_factors(women, out_of_fold, self.recipe.seed):
            weights[RISK_FACTOR_WEIGHTS] = network.state_dict()
        else:
            console.out("Too few rows say whether there are clips, so the bundle has no risk-factor network.")
        phantom = bool(women["phantom"].any())
        card = Card(
            kind=Kind.TEXTURE,
            name=self.recipe.name,
            geometry=self.recipe.geometry.model_dump(),
            statistics=self.intake.statistics.model_dump(),
            recipe=self.recipe.model_dump(mode="json"),
            cohort=summarize_cohort(
                women["patient_id"],
                aliases=[*women["dicom_patient_id"], *women["study_uid"]],
                cancers=int((women["outcome"] != Outcome.HEALTHY).sum()),
                phantom=phantom,
                description=f"Screened from {women['year'].min()} to {women['year'].max()}",
            ),
            standing=Standing.DEMO if phantom else Standing.TRAINED,
        )
        return Bundle.create(out, card, weights)
