import shutil

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from typer.testing import CliRunner

from engine.bundle import Bundle, Standing
from engine.clinical import ClinicalRow
from engine.errors import InputError
from engine.mammography.measure import measure_mammogram
from engine.mammography.texture.model import TextureModel
from engine.options import Options
from engine.study import read_studies
from node.commands.app import app
from training.membership import may_have_seen
from training.phantoms.mammography import write_cohort
from training.texture import run as runs
from training.texture.batches import list_views
from training.texture.curation import FOLDS
from training.texture.demo import train_demo_bundle
from training.texture.intake import Source
from training.texture.recipe import Recipe
from training.texture.run import Run

RECIPE = """
geometry = {rows = 32, columns = 20, spacing_mm = 7}
curation = {controls_per_cancer = 1, age_difference_years = 20, reference_epochs = 0}
fitting = {initial_weights = "none", epochs = 1, batch_size = 40, learning_rate = 1e-4}
"""


@pytest.fixture(scope="module")
def bundle(run, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    (folder / "recipe.toml").write_text(RECIPE)
    options = ["--out", folder / "bundle", "--recipe", folder / "recipe.toml", "--work", run.work]
    result = CliRunner().invoke(app, ["train", "texture", *map(str, [source.table, *options])])
    assert result.exit_code == 0, repr(result.exception)
    return Bundle.open(folder / "bundle")


@pytest.fixture(scope="module")
def model(bundle):
    return TextureModel(bundle, Options(device="cpu"))


def test_the_bundle_is_a_demo_that_knows_its_women_and_claims_no_percentiles(bundle, run):
    assert bundle.card.standing is Standing.DEMO
    assert not bundle.card.thresholds
    assert may_have_seen(bundle.card.cohort.membership, run.intake.women["patient_id"]).all()
    assert run.intake.women["patient_id"].iloc[0] not in bundle.card.model_dump_json()
    assert {"flow_1.png", "convergence.png"} < {path.name for path in run.work.iterdir()}
    assert pd.read_csv(run.work / "rows.csv")["out_of_fold_score"].count() == len(run.intake.women)


def test_a_view_gives_the_same_tensor_in_training_and_in_the_node(model, run, source):
    women = run.intake.women.drop_duplicates("device")
    assert len(women) == 3
    for index, woman in women.iterrows():
        (study,) = read_studies([source.dicom / "dicom" / woman["patient_id"]])
        mammogram = measure_mammogram(study, Options())
        in_node = torch.stack([model.network_input(measured.view) for measured in mammogram.views])
        (stored,) = run.loader.read([list_views(women.loc[[index]], "views")])
        # Matrix products round differently in a batch of four than for one view.
        torch.testing.assert_close(run.loader.plain(stored), in_node, rtol=0, atol=1e-5)
        assert woman["percent_density"] == pytest.approx(mammogram.percent_density)
    assert model.score(mammogram, study.patient, ClinicalRow(clips=False)).combined_score is not None


def test_neither_a_bundle_nor_a_run_with_another_recipe_is_overwritten(bundle, run, tmp_path):
    with pytest.raises(InputError, match="already holds a bundle"):
        run.train(bundle.folder)
    other = Run(run.sources, run.recipe.model_copy(update={"seed": 1}), run.work)
    with pytest.raises(InputError, match="changed: seed"):
        other.train(tmp_path)


def test_too_few_cancers_are_refused_before_training(recipe, tmp_path):
    source = Source(write_cohort(tmp_path, 4, 0, cancer_share=0.5), tmp_path)
    with pytest.raises(InputError, match="each of the 5 folds needs one"):
        Run([source], recipe, tmp_path / "work").prepare()


def test_a_purged_cache_is_filled_again_unless_the_images_have_changed(run, bundle, tmp_path):
    work = shutil.copytree(run.work, tmp_path / "work", ignore=shutil.ignore_patterns("ensemble*"))
    woman = run.intake.women.iloc[0]
    cached = work / "views" / woman["file"]
    content = load_file(cached)
    cached.unlink()
    Run(run.sources, run.recipe, work).prepare()
    torch.testing.assert_close(load_file(cached), content, equal_nan=True)

    cached.unlink()
    images = shutil.copytree(run.sources[0].dicom / "dicom" / woman["patient_id"], tmp_path / "dicom")
    with pytest.raises(InputError, match="their DICOM files have changed"):
        Run([Source(run.sources[0].table, images)], run.recipe, work).train_fold(1)


def test_cohorts_are_curated_apart_and_joined_fold_by_fold_when_folds_run_alone(
    source, recipe, tmp_path, monkeypatch
):
    """Fitting is stood in for by a checkpoint whose scores are the women's density."""
    trained = {}

    def fit(job):
        trained[job.name] = job.women.loc[job.training_views["woman"].unique()]
        scores = list(job.held_out()["percent_density"].items())
        job.checkpoint.save({"finished": True, "history": [], "epoch": 1, "scores": scores})
        return runs.Fitted.load(job.checkpoint)

    monkeypatch.setattr(runs, "fit", fit)
    second = Source(write_cohort(tmp_path / "second", 16, 5, cancer_share=0.45), tmp_path / "second")
    rules = recipe.curation.model_copy(update={"reference_epochs": 1})
    recipe = Recipe(**dict(recipe) | {"curation": rules})

    def alone(fold):
        return Run([source, second], recipe, tmp_path / "work").train_fold(fold)

    assert [alone(fold) for fold in FOLDS] == [False, False, False, False, True]
    assert alone(1)
    assert set(trained["reference 2, fold 1"]["cohort"]) == {2}
    curated = Run([source, second], recipe, tmp_path / "work").curated
    matched = curated[curated["matched_to"] >= 0]
    assert set(trained["ensemble, fold 1"].index) == set(matched.index[matched["fold"] != 1])
    assert list(curated.loc[matched["matched_to"], "cohort"]) == list(matched["cohort"])
    assert len(matched.groupby(["cohort", "fold"])) == 2 * len(FOLDS)
    healthy = curated[curated["fit_for_training"] & (curated["outcome"] == "healthy")]
    assert set(curated.index[curated["filtered"]]) == set(
        healthy.groupby("cohort")["percent_density"].idxmax()
    )


@pytest.mark.slow
def test_the_demo_bundle_tells_unseen_phantoms_apart(tmp_path):
    (evaluation,) = train_demo_bundle(tmp_path).card.evaluations
    assert evaluation.auc >= 0.85
