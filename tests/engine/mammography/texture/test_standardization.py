from datetime import date
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from engine.bundle import Bundle, Evaluation, ScoreName
from engine.errors import InputError
from engine.mammography.reading import read_views
from engine.mammography.texture import standardization
from engine.mammography.texture.card import read_card
from engine.mammography.texture.model import TextureModel
from engine.mammography.texture.standardization import (
    check_half_precision,
    compare_ranks,
    shuffled_studies,
    standardize,
)
from engine.options import Options
from engine.study import read_studies
from node.commands.app import app
from tests.engine.mammography.exams import another, phantom, study_of
from tests.engine.mammography.texture.exams import CPU
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram

SOFT, DARK, RAW = (f"breastrisk phantom {model}" for model in ("Soft", "Dark", "Raw (raw)"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for seed, look in enumerate(["soft", "dark", "dark", "raw"]):
        write(mammogram(seed, look=look), folder)
    return folder


def test_the_command_maps_each_device_to_the_training_statistics(bundle, site):
    result = CliRunner().invoke(app, ["standardize", str(bundle.folder), str(site)])
    assert result.exit_code == 0
    assert f"{DARK}: mean" in result.stdout

    model = TextureModel(Bundle.open(bundle.folder), CPU)
    views = [view for study in read_studies([site]) for view in read_views(study, CPU).views]
    training = read_card(bundle)[1].training
    for device in (SOFT, DARK, RAW):
        inputs = model.network_inputs([view for view in views if view.device == device])
        tissue = inputs[inputs != 0]
        assert (tissue.mean(), tissue.std()) == pytest.approx((training.mean, training.deviation), abs=1e-3)


def test_no_more_views_are_measured_than_the_limit(bundle, site, monkeypatch):
    monkeypatch.setattr(standardization, "STATISTICS_VIEWS", 5)
    measured = standardize(bundle, shuffled_studies([site]), CPU).measured
    assert {device: found.views for device, found in measured.items()} == {SOFT: 4, DARK: 5, RAW: 4}


def test_raw_copies_do_not_keep_it_reading_past_the_limit(bundle, tmp_path, monkeypatch):
    for seed in range(2):
        shown = mammogram(seed, look="soft")
        raw = [another(view, StudyInstanceUID=shown[0].StudyInstanceUID) for view in phantom("raw")]
        study_of(shown + raw, tmp_path / f"exam{seed}")
    reader = Mock(wraps=read_views)
    monkeypatch.setattr(standardization, "STATISTICS_VIEWS", 4)
    monkeypatch.setattr(standardization, "read_views", reader)
    measured = standardize(bundle, shuffled_studies(tmp_path.glob("exam*")), CPU).measured
    assert (set(measured), reader.call_count) == ({SOFT}, 1)


def test_a_validated_device_keeps_its_statistics_and_its_validation(bundle, site):
    passed = Evaluation(
        on=date(2024, 1, 1),
        score=ScoreName.TEXTURE,
        women=9000,
        cancers=150,
        auc=0.66,
        auc_interval=(0.6, 0.7),
        validated_for=(SOFT,),
        verdict="",
        bases={SOFT: bundle.card.basis([SOFT])},
    )
    bundle = bundle.amended(evaluations=[passed], cohort=dict(bundle.card.cohort) | {"phantom": False})
    result = standardize(bundle, shuffled_studies([site]), CPU)
    assert (result.kept, set(result.measured)) == ({SOFT}, {DARK, RAW})
    assert result.bundle.card.validated_for == [SOFT]


def test_with_nothing_to_measure_it_says_why_and_leaves_the_bundle_alone(bundle, tmp_path):
    views = mammogram(0, look="dark")
    for view in views:
        del view.ImagerPixelSpacing
    with pytest.raises(InputError, match="no pixel spacing"):
        standardize(bundle, shuffled_studies(write(views, tmp_path / "exam")), CPU)
    assert Bundle.open(bundle.folder).digest == bundle.digest


def test_ranks_hold_under_small_noise_but_not_under_large_noise_an_offset_or_a_constant():
    rng = np.random.default_rng(0)
    full, noise = rng.uniform(0.2, 0.6, 200), rng.normal(size=200)
    assert compare_ranks(full, full + 0.001 * noise, "cpu").passed
    for half in (full + 0.03 * noise, full + 0.03, np.full(200, 0.4)):
        assert not compare_ranks(full, half, "cpu").passed


@pytest.mark.usefixtures("bfloat16_cpu")
def test_a_passed_check_is_stored_and_allows_half_precision(bundle, tmp_path, monkeypatch):
    for seed in range(3):
        write(mammogram(seed, density=0.1 + 0.3 * seed)[:1], tmp_path / "site")
    monkeypatch.setattr(standardization, "FEWEST_WOMEN", 3)
    monkeypatch.setattr(standardization, "LARGEST_SHIFT_PCT", 25)  # three women lie 50 percentiles apart
    check = check_half_precision(bundle, shuffled_studies([tmp_path / "site"]), CPU)
    assert check.passed
    assert check.largest_shift_pct > 0
    model = TextureModel(Bundle.open(bundle.folder), Options(device="cpu", half_precision=True))
    assert (model.statistics.rank_check, model.ensemble.precision) == (check, torch.bfloat16)


@pytest.mark.usefixtures("bfloat16_cpu")
def test_too_few_women_prove_nothing_about_half_precision(bundle, site):
    with pytest.raises(InputError, match="at least 40"):
        check_half_precision(bundle, shuffled_studies([site]), CPU)
    assert Bundle.open(bundle.folder).digest == bundle.digest


def test_every_real_mammogram_gets_a_score_of_its_own_once_standardized(bundle, real_mammograms):
    model = TextureModel(standardize(bundle, shuffled_studies([real_mammograms]), CPU).bundle, CPU)
    scores = [model.breast_scores(read_views(study, CPU).views) for study in read_studies([real_mammograms])]
    assert len({round(sum(breasts.values()), 4) for breasts in scores}) == 5
