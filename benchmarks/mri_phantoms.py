"""Does MRI training work? Trains the three stages on phantoms, and tests the bundle on other phantoms.

python benchmarks/mri_phantoms.py FOLDER    (run it again to resume)
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from engine.bundle import Bundle
from engine.mri.measure import measure_mri
from engine.mri.networks.card import Stage
from engine.mri.networks.model import MriModel
from engine.options import Options
from engine.study import read_studies
from training.evaluation.auc import auc, delong
from training.mri import classifiers
from training.mri.cohort import clinical_row, read_cohort
from training.mri.fitting import Run
from training.mri.recipe import DiagnosticRecipe, GridRecipe, Recipe, RiskRecipe, SegmenterRecipe, SplitRecipe
from training.mri.segmenter import dice
from training.mri.selection import Source, select_breasts
from training.mri.stages import Stages
from training.mri.train import train
from training.phantoms.mri import field_of_view
from training.phantoms.mri_cohort import IMAGES_FOLDER, SPACING_MM, TABLE_FILE, stories, write_cohort

TRAINING_WOMEN, TRAINING_SEED = 60, 2
UNSEEN_WOMEN, UNSEEN_SEED = 40, 3
SHUFFLES = 24
RECIPE = Recipe(
    name="MRI, trained on phantoms",
    grid=GridRecipe(slice_mm=3.0, pixel_mm=2.0),
    split=SplitRecipe(risk_share=0.7),
    segmenter=SegmenterRecipe(width=4, epochs=20, batches_per_epoch=24, batch_size=6, learning_rate=0.01),
    diagnostic=DiagnosticRecipe(width=8, epochs=15, batch_size=8, learning_rate=2e-3),
    risk=RiskRecipe(batch_size=8, learning_rate=5e-4),
)


def cohort(folder: Path, women: int, seed: int) -> Path:
    table = folder / TABLE_FILE
    return table if table.is_file() else write_cohort(folder, women, seed, second_year_images=False)


def unseen_scores(bundle: Bundle, table: Path) -> Iterator[dict]:
    """Each unseen woman's first exam, from its DICOM files. Dice is in 3D, over the whole breast."""
    model, breasts = MriModel(bundle, Options()), read_cohort(table).breasts
    for story in stories(UNSEEN_WOMEN, UNSEEN_SEED):
        visit = story.visit(0)
        (study,) = read_studies([table.parent / IMAGES_FOLDER / visit.patient_id])
        rows = list(breasts[breasts["accession_number"] == visit.accession_number].itertuples())
        scores = model.score(measure_mri(study, Options()), study.patient, clinical_row(rows[0])).breasts
        for row in rows:
            scored, overlap = scores[row.side], np.nan
            if row.diagnosis == 1:
                truth = story.scan(0, field_of_view(spacing_mm=SPACING_MM)).lesion_masks[0]
                overlap = dice(scored.bands >= 2, truth)
            yield {
                "woman": story.seed,
                "dice": overlap,
                "diagnosis": row.diagnosis,
                "diagnosis_score": scored.diagnostic_score,
                "risk": row.risk,
                "risk_score": scored.one_year_score,
            }


def shuffled_aucs(stages: Stages, folder: Path) -> Iterator[float]:
    """Both classifiers again on shuffled labels, which only a leak could let them guess when held out."""
    for shuffle in range(SHUFFLES):
        rng, run = np.random.default_rng(shuffle), Run(folder / str(shuffle), shuffle, stages.device)
        development, screened = stages.with_features(Stage.DIAGNOSTIC), stages.with_features(Stage.RISK)
        development["diagnosis"] = rng.permutation(development["diagnosis"])
        # Within each fold, since the trainer gives every fold its share of the cancers.
        screened["risk"] = screened.groupby("fold")["risk"].transform(rng.permutation)
        network = classifiers.train_diagnostic(development, development[:0], RECIPE.diagnostic, run)
        _, held_out = classifiers.train_risk(network, screened, RECIPE.risk, run)
        yield auc(held_out["score"].to_numpy(), (held_out["risk"] == 1).to_numpy())


def main(folder: Path) -> None:
    table = cohort(folder / "training", TRAINING_WOMEN, TRAINING_SEED)
    source, work = Source(table, table.parent), folder / "work"
    bundle = train(source, RECIPE, folder / "bundle", work)
    print("In training:", bundle.card.statistics)

    unseen = pd.DataFrame(unseen_scores(bundle, cohort(folder / "unseen", UNSEEN_WOMEN, UNSEEN_SEED)))
    dices = unseen["dice"].dropna()
    print(
        f"Dice of {len(dices)} unseen cancers: mean {dices.mean():.3f}, least {dices.min():.3f} (target 0.8)"
    )
    for label, target in (("diagnosis", 0.95), ("risk", 0.8)):
        rows = unseen.dropna(subset=label)
        area = delong(
            rows[f"{label}_score"].to_numpy(), (rows[label] == 1).to_numpy(), rows["woman"].to_numpy()
        )
        print(
            f"AUC for {label}, {area.cases} against {area.controls} unseen breasts: {area.value:.3f} "
            f"({area.interval[0]:.3f} to {area.interval[1]:.3f}; target {target})"
        )

    stages = Stages(select_breasts(source, RECIPE, work), RECIPE, work, torch.device("cpu"))
    chance = pd.Series(shuffled_aucs(stages, folder / "shuffles"))
    print(f"AUC over {SHUFFLES} shuffles: mean {chance.mean():.3f}, standard error {chance.sem():.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
