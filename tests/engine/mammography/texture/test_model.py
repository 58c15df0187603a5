from dataclasses import replace

import numpy as np
import pytest
import torch

from engine.bundle import Bundle, Calibration, ScoreName, Standing, Thresholds
from engine.clinical import ClinicalRow
from engine.errors import InputError, NotScored
from engine.mammography.measure import measure_mammogram
from engine.mammography.texture.card import RISK_FACTOR_WEIGHTS, Intensity
from engine.mammography.texture.framing import frame_view
from engine.mammography.texture.model import TextureModel, load_networks
from engine.mammography.texture.network import TextureNetwork
from engine.mammography.texture.risk_factors import RiskFactorNetwork, risk_factors
from engine.options import Options
from engine.terms import Side
from tests.engine.mammography.texture.exams import CPU, study_of, views_of
from training.phantoms.mammography import mammogram

EVEN = Thresholds(quantiles=tuple(np.linspace(0, 1, 101)))


@pytest.fixture(scope="module")
def model(fitted_bundle, tmp_path_factory):
    """With a risk-factor network for ages 50 to 69, percentiles for both scores, and one calibration."""
    torch.manual_seed(0)
    small = RiskFactorNetwork()
    small.adapt_to(risk_factors(texture=[0, 1], age_years=[50, 69], clips=[0, 1], percent_density=[5, 60]))
    card = fitted_bundle.card.model_copy(
        update={
            "thresholds": {ScoreName.TEXTURE: EVEN, ScoreName.COMBINED: Thresholds(quantiles=(0.01,) * 101)},
            "calibrations": {ScoreName.TEXTURE: Calibration(horizon_years=5, scores=(0, 1), risks=(0, 0.1))},
        }
    )
    weights = {name: fitted_bundle.weights(name) for name in card.checksums}
    folder = tmp_path_factory.mktemp("combined")
    return TextureModel(Bundle.create(folder, card, weights | {RISK_FACTOR_WEIGHTS: small.state_dict()}), CPU)


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    study = study_of(mammogram(5), tmp_path_factory.mktemp("exam"))
    return measure_mammogram(study, CPU), study.patient


def test_the_score_is_the_mean_of_five_sigmoids_over_each_breast_and_then_both(model, exam):
    whole, patient = exam
    three = replace(whole, views=whole.views[:3])
    assert [measured.view.name for measured in three.views] == ["R CC", "L CC", "R MLO"]
    inputs = model.network_inputs([measured.view for measured in three.views])
    plain = (
        torch.stack([network(inputs).sigmoid() for network in load_networks(model.bundle)]).mean(0).tolist()
    )
    right, left = (plain[0] + plain[2]) / 2, plain[1]

    texture = model.score(three, patient, None)
    assert texture.breast_scores == pytest.approx({Side.RIGHT: right, Side.LEFT: left}, abs=1e-5)
    assert texture.score == pytest.approx((right + left) / 2, abs=1e-5)
    assert abs(texture.score - np.mean(plain)) > 1e-4


def test_one_breast_is_scored_alone(model, exam):
    texture = model.score(replace(exam[0], views=exam[0].views[1:2]), exam[1], None)
    assert texture.breast_scores == {Side.LEFT: texture.score}


def test_without_clips_known_she_is_ranked_by_texture_alone(model, exam):
    texture = model.score(*exam, ClinicalRow())
    assert (texture.ranked_by, texture.combined_score, texture.in_top_tenth) == (
        ScoreName.TEXTURE,
        None,
        False,
    )
    assert (texture.percentile, texture.risk) == pytest.approx((100 * texture.score, texture.score / 10))
    assert texture.model.standing is Standing.DEMO


def test_with_risk_factors_she_is_ranked_by_them_and_gets_no_risk_from_the_other_scores_calibration(
    model, exam
):
    texture = model.score(*exam, ClinicalRow(clips=False))
    assert (texture.ranked_by, texture.in_top_tenth, texture.risk) == (ScoreName.COMBINED, True, None)
    assert texture.combined_score != model.score(*exam, ClinicalRow(clips=True)).combined_score


@pytest.mark.parametrize("age_years", [None, 35, 85])
def test_an_age_that_the_risk_factor_network_never_saw_gets_no_combined_score(model, exam, age_years):
    patient = replace(exam[1], age_years=age_years)
    assert model.score(exam[0], patient, ClinicalRow(clips=False)).combined_score is None


@pytest.mark.parametrize(
    ("look", "device"), [("crisp", "breastrisk phantom Crisp"), ("raw", r"breastrisk phantom Raw \(raw\)")]
)
def test_a_device_without_statistics_is_not_scored(model, tmp_path, look, device):
    with pytest.raises(NotScored, match=f"no image statistics for the device {device}"):
        model.breast_scores(views_of(mammogram(5, look=look), tmp_path))


@pytest.mark.parametrize("damage", [lambda image: image + 0.45, lambda image: 0.4 + image / 4])
def test_a_view_far_outside_the_statistics_is_not_scored(model, exam, damage):
    view = exam[0].views[0].view
    with pytest.raises(NotScored, match="R CC image is far from"):
        model.breast_scores([replace(view, image=damage(view.image))])


def test_statistics_from_one_fatty_view_admit_an_extremely_dense_breast(model, tmp_path):
    fatty, dense = (
        frame_view(views_of(mammogram(5, density=density)[:1], tmp_path)[0], model.geometry).tissue
        for density in (0.08, 0.9)
    )
    assert Intensity.measure([fatty]).admits(dense)
    assert Intensity.measure([dense]).admits(fatty)


def test_an_untrained_network_is_refused(fitted_bundle, tmp_path):
    bundle = Bundle.create(tmp_path, fitted_bundle.card, {"network_1": TextureNetwork().state_dict()})
    with pytest.raises(InputError, match="never been trained"):
        TextureModel(bundle, CPU)


def test_a_card_or_weights_of_another_shape_are_refused(bundle, tmp_path):
    with pytest.raises(InputError, match="is not a texture network"):
        TextureModel(Bundle.create(tmp_path, bundle.card, {"network_1": {"x": torch.zeros(1)}}), CPU)
    with pytest.raises(InputError, match="not a texture model's"):
        TextureModel(bundle.amended(geometry={"rows": 0}), CPU)


@pytest.mark.parametrize(
    "check", [None, {"processor": "cpu", "passed": False}, {"processor": "cuda", "passed": True}]
)
@pytest.mark.usefixtures("bfloat16_cpu")
def test_half_precision_is_refused_without_a_check_passed_on_this_kind_of_processor(bundle, check):
    check = check and check | {"women": 50, "spearman": 0.995, "largest_shift_pct": 4}
    bundle = bundle.amended(statistics=bundle.card.statistics | {"rank_check": check})
    with pytest.raises(InputError, match="check-half-precision"):
        TextureModel(bundle, Options(device="cpu", half_precision=True))


def test_half_precision_is_refused_on_a_cpu_that_it_would_slow(bundle, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_bf16": False})
    with pytest.raises(InputError, match="no bfloat16 instructions"):
        TextureModel(bundle, Options(device="cpu", half_precision=True))
