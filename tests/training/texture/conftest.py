import pytest

from engine.mammography.texture.card import Geometry
from training.phantoms.mammography import write_cohort
from training.texture.intake import Source
from training.texture.recipe import NO_WEIGHTS, Curation, Fitting, Recipe
from training.texture.run import Run


@pytest.fixture(scope="session")
def recipe():
    return Recipe(
        geometry=Geometry(rows=32, columns=20, spacing_mm=7),
        curation=Curation(controls_per_cancer=1, age_difference_years=20, reference_epochs=0),
        fitting=Fitting(initial_weights=NO_WEIGHTS, epochs=1, batch_size=40, learning_rate=1e-4),
    )


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    return Source(write_cohort(folder, 24, 3, cancer_share=0.5, looks=["raw", "soft", "dark"]), folder)


@pytest.fixture(scope="session")
def run(source, recipe, tmp_path_factory):
    """Prepared, on the CPU."""
    run = Run([source], recipe, tmp_path_factory.mktemp("work"), device="cpu")
    run.prepare()
    return run
