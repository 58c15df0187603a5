"""The rules around the scores, with networks whose outputs are set by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from engine.bundle import Bundle, Calibration, Card, CohortSummary, Kind, ScoreName, Standing, Thresholds
from engine.clinical import ClinicalRow
from engine.errors import InputError, NotScored
from engine.mri.findings import Plane
from engine.mri.networks.card import Geometry, InputKind
from engine.mri.networks.classifier import Classifier
from engine.mri.networks.model import MriModel
from engine.mri.networks.unet import UNet
from engine.mri.scores import RiskGroup
from engine.options import Options
from engine.terms import Side

BENIGN = ClinicalRow(birads_left=1, birads_right=2)
USUAL = InputKind(plane=Plane.AXIAL, several_post_phases=True, fat_saturated=True, other_breast=True)


def always(network, last_layer, probability):
    torch.nn.init.zeros_(last_layer(network).weight)
    torch.nn.init.constant_(last_layer(network).bias, np.log(probability / (1 - probability)))
    return network.state_dict()


@pytest.fixture
def model(tmp_path):
    def make(voxels=0.01, diagnostic=0.05, risks=(0.05, 0.15), calibrations=None):
        weights = {"segmenter": always(UNet(1), lambda network: network.to_logit, voxels)}
        scores = {"diagnostic": diagnostic} | {f"risk_{fold}": risk for fold, risk in enumerate(risks)}
        for name, score in scores.items():
            if score:
                weights[name] = always(Classifier(2), lambda network: network.dense, score)
        geometry = Geometry(slice_mm=10, pixel_mm=5, segmenter_width=1, classifier_width=2, kinds=(USUAL,))
        card = Card(
            kind=Kind.MRI,
            name="constant",
            geometry=geometry.model_dump(mode="json"),
            thresholds={ScoreName.ONE_YEAR: Thresholds(quantiles=tuple(np.arange(101) / 100))},
            calibrations=calibrations or {},
            cohort=CohortSummary(phantom=True, women=0, cancers=0),
            standing=Standing.DEMO,
        )
        return MriModel(Bundle.create(tmp_path, card, weights), Options())

    return make


def changed(mri, **changes):
    return replace(mri, breasts={side: replace(breast, **changes) for side, breast in mri.breasts.items()})


@pytest.fixture
def clear(mri):
    return changed(mri, regions=())


def test_the_score_is_the_mean_of_the_risk_networks_and_no_risk_before_calibration(model, clear, study):
    scores = model().score(clear, study.patient, BENIGN)
    left = scores.breasts[Side.LEFT]
    assert (left.one_year_score, left.diagnostic_score) == pytest.approx((0.1, 0.05))
    assert (left.one_year_risk, left.group, scores.follow_up.months) == (None, RiskGroup.LOWER, 24)
    assert scores.model.standing is Standing.DEMO


def test_a_calibrated_score_has_a_risk_and_an_unread_exam_no_interval(model, clear, study):
    calibration = Calibration(horizon_years=1, scores=(0, 1), risks=(0, 0.2))
    scores = model(calibrations={ScoreName.ONE_YEAR: calibration}).score(clear, study.patient)
    assert scores.breasts[Side.LEFT].one_year_risk == pytest.approx(0.02)
    assert "applies only if read" in scores.breasts[Side.LEFT].note
    assert scores.follow_up is None


@pytest.mark.parametrize("finder", ["kinetics", "diagnostic network", "U-Net"])
def test_no_longer_interval_when_something_is_found(model, mri, clear, study, finder):
    outputs = {"diagnostic network": {"diagnostic": 0.6}, "U-Net": {"voxels": 0.9}}.get(finder, {})
    scores = model(**outputs).score(mri if finder == "kinetics" else clear, study.patient, BENIGN)
    assert [(each.group, each.follow_up.months) for each in scores.breasts.values()] == [
        (RiskGroup.LOWER, 12)
    ] * 2


@pytest.mark.parametrize("why", ["known cancer", "implant"])
def test_a_known_cancer_or_an_implant_in_the_header_leaves_regions_and_no_number(model, mri, study, why):
    clinical = BENIGN.model_copy(update={"known_cancer": why == "known cancer"})
    scores = model().score(replace(mri, implant=why == "implant"), study.patient, clinical)
    left = scores.breasts[Side.LEFT]
    assert {
        left.diagnostic_score,
        left.one_year_score,
        left.images_only_score,
        left.group,
        scores.follow_up,
    } == {None}
    assert why in left.note
    assert left.regions


@pytest.mark.parametrize("diagnostic", [None, 0.3])
def test_stages_that_were_not_trained_give_nothing(model, mri, study, diagnostic):
    scores = model(diagnostic=diagnostic, risks=()).score(mri, study.patient, BENIGN)
    left = scores.breasts[Side.LEFT]
    assert left.diagnostic_score == pytest.approx(diagnostic)
    assert {left.one_year_score, left.group, left.follow_up, scores.follow_up} == {None}
    assert "not been trained" in left.note


def test_only_the_kinds_of_exam_on_the_card_are_scored(model, mri, study):
    dynamic = mri.breasts[Side.LEFT].dynamic
    exams = {
        "sagittal": changed(mri, dynamic=replace(dynamic, plane=Plane.SAGITTAL)),
        "one post-contrast phase": changed(mri, dynamic=replace(dynamic, phases=dynamic.phases[:2])),
        "no fat saturation": changed(mri, dynamic=replace(dynamic, fat_saturated=False)),
        "one breast": replace(mri, breasts={Side.LEFT: mri.breasts[Side.LEFT]}),
        "times": changed(mri, dynamic=replace(dynamic, times_s=None)),
    }
    for reason, exam in exams.items():
        with pytest.raises(NotScored, match=reason):
            model().score(exam, study.patient)


def test_a_card_that_does_not_fit_its_weights_is_refused(model):
    bundle = model().bundle
    with pytest.raises(InputError, match="do not fit"):
        MriModel(bundle.amended(geometry=bundle.card.geometry | {"segmenter_width": 3}), Options())
    with pytest.raises(InputError, match="not an MRI bundle"):
        MriModel(bundle.amended(geometry={}), Options())
