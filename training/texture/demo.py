"""A small texture bundle, really fitted on phantoms, with no network."""

import tempfile
from datetime import date
from pathlib import Path

import numpy as np

from engine.bundle import CARD_FILE, Bundle, Evaluation, ScoreName, Thresholds
from engine.mammography.measure import measure_mammogram
from engine.mammography.texture.card import REDUCED
from engine.mammography.texture.model import TextureModel
from engine.options import Options
from training.archive import match_studies, studies_with
from training.cohort import Outcome, read_cohort
from training.evaluation.auc import delong
from training.phantoms.mammography import write_cohort
from training.progress import console, track
from training.texture.intake import Source
from training.texture.recipe import NO_WEIGHTS, Curation, Fitting, Recipe
from training.texture.run import Run

TRAINING_WOMEN, UNSEEN_WOMEN = 80, 32
TRAINING_SEED, UNSEEN_SEED = 901, 902
# With the paper's dropout, a network needs hundreds of steps to find the signal. These take ten.
RECIPE = Recipe(
    name="Demonstration texture model",
    geometry=REDUCED,
    curation=Curation(controls_per_cancer=1, reference_epochs=0),
    fitting=Fitting(initial_weights=NO_WEIGHTS, epochs=1, learning_rate=2e-4, dropout=(0, 0)),
)


def train_demo_bundle(folder: Path) -> Bundle:
    """The card's evaluation holds its AUC on unseen phantoms, which also set its percentiles."""
    if (folder / CARD_FILE).exists() and Bundle.open(folder).card.name == RECIPE.name:
        (folder / CARD_FILE).unlink()
    with tempfile.TemporaryDirectory() as scratch:
        training, unseen = Path(scratch, "training"), Path(scratch, "unseen")
        with console.status("Making phantoms"):
            table = write_cohort(training, TRAINING_WOMEN, TRAINING_SEED, cancer_share=0.45)
            unseen_table = write_cohort(unseen, UNSEEN_WOMEN, UNSEEN_SEED)
        bundle = Run([Source(table, training)], RECIPE, Path(scratch, "work")).train(folder)
        return _tested(bundle, unseen_table)


def _tested(bundle: Bundle, table: Path) -> Bundle:
    exams = read_cohort(table).exams
    model, scores = TextureModel(bundle, Options()), []
    for stored in track(match_studies(exams, studies_with(table.parent))["study"], "Scoring unseen phantoms"):
        study = stored.read()
        scores.append(model.score(measure_mammogram(study, Options()), study.patient, None).score)
    auc = delong(scores, exams["outcome"] != Outcome.HEALTHY)
    evaluation = Evaluation(
        on=date.today(),
        score=ScoreName.TEXTURE,
        women=len(exams),
        cancers=auc.cases,
        auc=auc.value,
        auc_interval=auc.interval,
        validated_for=(),
        verdict="Measured on phantoms, which validates nothing.",
    )
    thresholds = Thresholds(quantiles=tuple(np.percentile(scores, range(101))))
    return bundle.amended(evaluations=(evaluation,), thresholds={ScoreName.TEXTURE: thresholds})
