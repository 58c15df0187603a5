import shutil
import signal
import subprocess
import sys
import time
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from engine.bundle import Bundle, ScoreName, Standing
from engine.errors import InputError
from engine.mri.measure import measure_mri
from engine.mri.networks.card import Stage
from engine.mri.networks.model import MriModel
from engine.mri.networks.volumes import breast_volumes, sagittal_views
from engine.mri.scores import UNET_METHOD
from engine.options import Options
from engine.study import read_studies
from engine.terms import Side
from training.checkpoints import Checkpoint
from training.mri import classifiers
from training.mri.cache import Label
from training.mri.cohort import clinical_row
from training.mri.demo import train_demo_bundle
from training.mri.fitting import Run
from training.mri.recipe import Recipe
from training.mri.selection import LEFT_OUT_FILE, Source, select_breasts
from training.mri.stages import HELD_OUT_FILE, Stages
from training.mri.train import train
from training.phantoms.identity import write
from training.phantoms.mri import scan
from training.phantoms.mri_cohort import write_cohort

TOML = """
grid = {slice_mm = 10, pixel_mm = 4}
split = {risk_share = 1}
segmenter = {width = 1, epochs = 2, batches_per_epoch = 2, batch_size = 2}
diagnostic = {width = 2, epochs = 2, batch_size = 4}
risk = {folds = 2, epochs = 2, batch_size = 2}
"""
RECIPE = Recipe.model_validate(tomllib.loads(TOML))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    return Source(write_cohort(folder, 7, spacing_mm=(8.0, 4.0, 4.0), second_year_images=False), folder)


@pytest.fixture(scope="module")
def finished(source, tmp_path_factory):
    """A folder with the bundle and the work of a run that nothing disturbed."""
    folder = tmp_path_factory.mktemp("run")
    train(source, RECIPE, folder / "bundle", folder / "work")
    return folder


@pytest.fixture
def work(finished, tmp_path):
    """Holds only the cached exams."""
    return shutil.copytree(finished / "work" / "exams", tmp_path / "work" / "exams").parent


@pytest.fixture(scope="module")
def stages(source, finished):
    return Stages(select_breasts(source, RECIPE, finished / "work"), RECIPE, finished / "work", "cpu")


def edited(source, edit):
    table = pd.read_csv(source.table, dtype=str)
    edit(table)
    table.to_csv(source.dicom / "edited.csv", index=False)
    return replace(source, table=source.dicom / "edited.csv")


def test_the_bundle_has_every_network_and_names_no_woman(finished):
    card = Bundle.open(finished / "bundle").card
    assert set(card.checksums) == {"segmenter", "diagnostic", "risk_0", "risk_1"}
    assert (card.standing, card.cohort.women, card.cohort.cancers) == (Standing.DEMO, 7, 5)
    assert "PH00" not in card.model_dump_json().replace(card.cohort.membership.filled, "")


def test_no_woman_of_the_risk_folds_shaped_the_earlier_stages(stages):
    women = {stage: set(stages.rows(stage)["woman"]) for stage in Stage}
    assert [len(each) for each in women.values()] == [3, 3, 4]
    assert women[Stage.RISK].isdisjoint(women[Stage.SEGMENTER] | women[Stage.DIAGNOSTIC])


def test_a_breast_is_held_out_by_its_folds_network_and_thresholds_are_of_the_mean(stages, finished):
    held_out = pd.read_csv(finished / "work" / "risk" / HELD_OUT_FILE)
    rows, networks = stages.with_features(Stage.RISK), list(stages.networks(Stage.RISK).values())
    by_fold = np.array([classifiers.scores([network], rows) for network in networks])
    assert held_out["score"].tolist() == pytest.approx(by_fold[held_out["fold"], range(len(rows))].tolist())
    thresholds = Bundle.open(finished / "bundle").card.thresholds[ScoreName.ONE_YEAR]
    assert thresholds.at(20) == pytest.approx(np.sort(by_fold.mean(axis=0))[1])


def test_the_node_gives_the_score_that_training_saw(stages, finished):
    rows = stages.with_features(Stage.RISK)[:1]
    (row,) = rows.itertuples()
    study, model = row.study.read(), MriModel(Bundle.open(finished / "bundle"), Options())
    scored = model.score(measure_mri(study, Options()), study.patient, clinical_row(row)).breasts[row.side]
    expected = classifiers.scores(list(stages.networks(Stage.RISK).values()), rows).item()
    assert scored.one_year_score == pytest.approx(expected, abs=1e-4)


def test_the_cache_holds_the_input_that_the_node_makes(stages):
    row = stages.breasts.iloc[0]
    mri = measure_mri(row["study"].read(), Options())
    made = breast_volumes(mri, sagittal_views(mri, **RECIPE.grid.model_dump()))[row["side"]]
    cached, whole = row["cached"].volume(), ((0, 0, 0), made.mask.shape)
    assert np.array_equal(cached.mask, made.mask)
    np.testing.assert_allclose(cached.channels, made.channels, rtol=1e-3, atol=1e-7)  # float16
    np.testing.assert_allclose(cached.mirror.cut(*whole), made.mirror.cut(*whole), rtol=0, atol=1e-4)


def test_an_answer_that_the_table_never_gave_counts_as_unknown(stages, tmp_path):
    told = stages.with_features(Stage.DIAGNOSTIC).assign(age=70, relatives_with_cancer=1, hispanic=True)
    untold = told.assign(age=None, relatives_with_cancer=None, hispanic=None)
    run = Run(tmp_path, 0, torch.device("cpu"))
    network = classifiers.train_diagnostic(untold, untold[:0], RECIPE.diagnostic, run)
    assert classifiers.scores([network], told) == pytest.approx(classifiers.scores([network], untold))


def test_only_the_outlined_slice_is_labelled_and_its_tumour_enhances(stages):
    breast = stages.rows(Stage.SEGMENTER).dropna(subset="outline")["cached"].iloc[0]
    labels, uptake = breast.labels(), breast.channels()[1].astype(float)
    assert (labels != Label.UNKNOWN).any(axis=(0, 2)).sum() == 2  # one axial slice of 8 mm, in rows of 4 mm
    assert uptake[labels == Label.TUMOUR].mean() > 3 * uptake[labels == Label.CLEAR].mean()


def test_stages_one_by_one_and_cut_short_end_as_one_undisturbed_run(source, finished, work, monkeypatch):
    save, interrupted = Checkpoint.save, set()

    def dying(checkpoint, notes, **parts):
        """Once in each stage, with a second epoch fitted and not yet saved."""
        if notes.get("epochs") == 2 and checkpoint.path.parent not in interrupted:
            interrupted.add(checkpoint.path.parent)
            raise KeyboardInterrupt
        save(checkpoint, notes, **parts)

    monkeypatch.setattr(Checkpoint, "save", dying)
    networks = []
    for stage in Stage:
        with pytest.raises(KeyboardInterrupt):
            train(source, RECIPE, work.parent / "bundle", work, stages=[stage])
        bundle = train(source, RECIPE, work.parent / "bundle", work, stages=[stage])
        networks.append(len(bundle.card.checksums))
    assert networks == [1, 2, 4]
    assert bundle.card.checksums == Bundle.open(finished / "bundle").card.checksums


def test_a_stage_needs_the_one_before(source, work):
    with pytest.raises(InputError, match="risk stage needs the segmenter"):
        train(source, RECIPE, work.parent / "bundle", work, stages=[Stage.RISK])


def test_too_few_women_are_refused_before_anything_is_fitted(source, work):
    with pytest.raises(InputError, match="risk stage needs 5 screened women"):
        train(source, RECIPE.model_copy(update={"risk": Recipe().risk}), work.parent / "bundle", work)
    assert not (work / Stage.SEGMENTER).exists()


def test_a_run_does_not_go_on_with_another_table(source, finished):
    other = edited(source, lambda table: table.update({"age": {0: "80"}}))
    with pytest.raises(InputError, match="changed: cohort"):
        train(other, RECIPE, finished / "bundle", finished / "work")


def test_another_runs_bundle_is_not_overwritten_and_patients_stay_out_of_it(source, finished, tmp_path):
    with pytest.raises(InputError, match="another run"):
        train(source, RECIPE, finished / "bundle", tmp_path / "work")
    with pytest.raises(InputError, match="within the bundle"):
        train(source, RECIPE, tmp_path, tmp_path / "work")


def test_bad_rows_stop_the_run_unless_they_may_be_skipped(source, work):
    other = edited(source, lambda table: table.update({"birads": {0: "9"}}))
    with pytest.raises(InputError, match="--skip-bad-rows"):
        select_breasts(other, RECIPE, work)
    assert "PH0000" not in set(select_breasts(replace(other, skip_bad_rows=True), RECIPE, work)["woman"])
    assert "line 2: birads is '9'" in (work / LEFT_OUT_FILE).read_text()


def test_one_study_under_two_pseudonyms_is_left_out(source, work):
    def rename(table):
        table["patient_id"] = ["twin", *("x" + table["patient_id"][1:])]

    kept = set(select_breasts(edited(source, rename), RECIPE, work)["patient_id"])
    assert kept == {f"xPH000{number}" for number in range(1, 7)}


def test_an_outline_in_the_other_breast_is_not_learnt_from(source, work):
    def swap(table):
        table.loc[:1, "side"] = table["side"][1::-1].tolist()

    assert select_breasts(edited(source, swap), RECIPE, work)["outline"].count() == 2
    assert "outlines nothing in the" in (work / LEFT_OUT_FILE).read_text()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_bundle_trained_on_cuda_scores_alike_on_cuda_and_the_cpu(source, stages, work):
    bundle = train(source, RECIPE, work.parent / "bundle", work, device="cuda")
    study = stages.breasts["study"].iloc[0].read()
    mri = measure_mri(study, Options())
    on_cpu, on_cuda = (
        MriModel(bundle, Options(device=to)).score(mri, study.patient) for to in ("cpu", "cuda")
    )
    for side in Side:
        for score in ("diagnostic_score", "one_year_score"):
            expected = getattr(on_cpu.breasts[side], score)
            assert getattr(on_cuda.breasts[side], score) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_the_command_resumes_after_a_kill(source, finished, work):
    (recipe := work.parent / "recipe.toml").write_text(TOML)
    options = ["--out", work.parent / "bundle", "--work", work, "--recipe", recipe]
    command = [sys.executable, "-m", "node", "train", "mri", source.table, *options]
    with subprocess.Popen(command) as run:
        while run.poll() is None and not (work / "segmenter" / "features").exists():
            time.sleep(0.02)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    subprocess.run(command, check=True)
    assert Bundle.open(work.parent / "bundle").version == Bundle.open(finished / "bundle").version


@pytest.mark.slow
def test_the_demo_bundle_finds_the_cancer_of_an_unseen_phantom(tmp_path):
    phantom = scan(1)
    (study,) = read_studies(write(phantom.datasets(), tmp_path / "exam"))
    model = MriModel(train_demo_bundle(tmp_path / "bundle"), Options())
    left, right = map(model.score(measure_mri(study, Options()), study.patient).breasts.get, Side)
    assert left.regions[0].method == UNET_METHOD
    assert left.regions[0].centre_lps_mm == pytest.approx(phantom.lesion_centres_lps_mm[0], abs=4)
    assert left.one_year_score > right.one_year_score
