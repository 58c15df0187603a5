from dataclasses import replace

import numpy as np
import pytest
import torch

from engine.mammography import tissue_network
from engine.mammography.tissue_network import DENSE, MUSCLE, chances, features
from training.density.anatomy import simulate
from training.density.fit import train
from training.density.graded import deform, fit_to_grade
from training.density.looks import show
from training.density.network import Network
from training.density.split import is_held_out


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(99)
    return [simulate(rng) for _ in range(24)]


def dense_share(tissues, breast):
    areas = (tissues.astype(float) * tissue_network.resize(breast, tissues.shape[1:])).sum(axis=(1, 2))
    return areas[DENSE] / (areas.sum() - areas[MUSCLE])


def test_the_engine_computes_what_was_fitted(samples, monkeypatch):
    torch.manual_seed(0)
    network, sample = Network(), samples[0]
    train(network, samples, steps=3, rate=1e-2, rng=np.random.default_rng(0))
    expected = network.chances(features(sample.image, sample.breast, sample.oblique))
    weights = {name: array.astype(np.float32) for name, array in network.weights().items()}
    monkeypatch.setattr(tissue_network, "_weights", lambda: weights)
    assert expected.std(axis=(1, 2)).min() > 0.01
    np.testing.assert_allclose(chances(sample.image, sample.breast, sample.oblique), expected, atol=2e-3)


def test_fitting_goes_on_from_the_weights_that_the_engine_runs(samples):
    view = samples[0].image, samples[0].breast, samples[0].oblique
    np.testing.assert_allclose(Network.shipped().chances(features(*view)), chances(*view), atol=1e-3)


def test_the_shipped_weights_measure_new_simulated_breasts(samples):
    rng = np.random.default_rng(0)
    errors = [
        dense_share(chances(show(each, rng), each.breast, each.oblique), each.breast)
        - dense_share(each.tissues, each.breast)
        for each in samples
    ]
    assert np.abs(errors).mean() < 0.1


def test_labels_are_moved_just_into_the_grades_range_and_follow_a_deformation(samples):
    sample = max(samples, key=lambda each: dense_share(each.tissues, each.breast))
    tissues, share = sample.tissues.astype(np.float32), dense_share(sample.tissues, sample.breast)
    for allowed, expected in (((0.1, 0.3), 0.3), ((0, 1), share)):
        fitted = fit_to_grade(tissues, sample.breast, allowed)
        assert dense_share(fitted, sample.breast) == pytest.approx(expected, abs=0.01)
    moved = deform(replace(sample, image=tissues[DENSE], tissues=tissues), np.random.default_rng(0))
    assert np.abs(moved.image - moved.tissues[DENSE])[moved.breast].mean() < 0.01


def test_the_split_never_changes():
    assert [n for n in range(1, 100) if not is_held_out(f"cdd-{n}")][:3] == [1, 2, 5]
