"""A small MRI bundle, fitted on phantoms by the real trainer."""

import shutil
import tempfile
from pathlib import Path

from engine.bundle import Bundle
from training.mri.recipe import DiagnosticRecipe, GridRecipe, Recipe, RiskRecipe, SegmenterRecipe, SplitRecipe
from training.mri.selection import Source
from training.mri.train import train
from training.phantoms.mri_cohort import write_cohort

WOMEN = 12
SPACING_MM = (6.0, 3.0, 3.0)
RECIPE = Recipe(
    name="MRI demo, trained on phantoms",
    grid=GridRecipe(slice_mm=5.0, pixel_mm=2.5),
    split=SplitRecipe(risk_share=1.0),
    segmenter=SegmenterRecipe(width=4, epochs=7, batches_per_epoch=12, batch_size=4, learning_rate=0.02),
    diagnostic=DiagnosticRecipe(width=8, epochs=30, batch_size=5, learning_rate=5e-3),
    risk=RiskRecipe(batch_size=8, learning_rate=1e-3),
)


def train_demo_bundle(folder: Path) -> Bundle:
    """It scores axial, fat-saturated exams of both breasts, such as `training.phantoms.mri.exam` makes."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        table = write_cohort(scratch, WOMEN, seed=1, spacing_mm=SPACING_MM, second_year_images=False)
        bundle = train(Source(table, scratch, workers=2), RECIPE, scratch / "bundle", scratch / "work")
        return Bundle.open(shutil.copytree(bundle.folder, folder, dirs_exist_ok=True))
