from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import NotScored
from engine.mammography.texture.card import REDUCED, Geometry, Intensity
from engine.mammography.texture.framing import frame_view, standardise
from tests.engine.mammography.texture.exams import views_of
from training.phantoms.mammography import mammogram


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    return views_of(mammogram(1, spacing_mm=0.7)[:1], tmp_path_factory.mktemp("view"))[0]


def test_the_breast_keeps_its_area_and_brightness_against_the_left_edge(view):
    frame = frame_view(view, REDUCED)
    assert frame.pixels.shape == (150, 118)
    assert frame.breast[:, 0].sum() > 0.9 * frame.breast.sum(0).max()
    assert frame.breast.sum() * 2.0**2 == pytest.approx(view.breast.sum() * 0.7**2, rel=0.02)
    assert frame.tissue.mean() == pytest.approx(view.image[view.breast].mean(), abs=0.003)


@given(air=st.tuples(*[st.integers(0, 40)] * 4))
def test_air_and_labels_around_the_breast_make_no_difference(view, air):
    sides = air[:2], air[2:]
    wider = replace(
        view, image=np.pad(view.image, sides, constant_values=1), breast=np.pad(view.breast, sides)
    )
    assert torch.equal(frame_view(wider, REDUCED).pixels, frame_view(view, REDUCED).pixels)


def test_detail_finer_than_the_frame_is_averaged_and_not_aliased(view):
    stripes = np.broadcast_to(np.arange(view.image.shape[1]) % 2, view.image.shape)
    assert frame_view(replace(view, image=stripes), REDUCED).tissue.std() < 0.05


def test_a_breast_that_exceeds_the_frame_loses_its_emptiest_margins_and_is_not_rescaled(view):
    breast = np.zeros((30, 20), bool)
    breast[:, :2] = breast[12:22, :] = True
    image = np.arange(600, dtype=np.float32).reshape(30, 20)
    frame = frame_view(
        replace(view, image=image, breast=breast), Geometry(rows=10, columns=8, spacing_mm=0.7)
    )
    assert np.array_equal(frame.pixels, image[12:22, :8])


def test_a_view_without_spacing_or_with_far_coarser_pixels_is_not_scored(view):
    with pytest.raises(NotScored, match="no pixel spacing"):
        frame_view(replace(view, spacing_mm=None), REDUCED)
    with pytest.raises(NotScored, match="too coarse"):
        frame_view(view, Geometry())


def test_standardising_gives_the_training_mean_and_deviation_over_the_breast_and_zero_outside(view):
    frame, training = frame_view(view, REDUCED), Intensity(mean=0.3, deviation=0.1, views=9)
    pixels = standardise(frame.pixels, frame.breast, Intensity.measure([frame.tissue]), training)
    assert (pixels[frame.breast].mean(), pixels[frame.breast].std()) == pytest.approx((0.3, 0.1), abs=1e-4)
    assert not pixels[~frame.breast].any()


@given(st.lists(st.lists(st.integers(0, 99), min_size=2, max_size=9, unique=True), min_size=1, max_size=4))
def test_statistics_are_those_of_all_breast_pixels_together(tissues):
    found, pixels = Intensity.measure(map(np.array, tissues)), np.concatenate(tissues)
    assert (found.mean, found.deviation) == pytest.approx((pixels.mean(), pixels.std()))
