from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from engine.mri.networks.concerns import ProbabilityMap
from engine.mri.networks.volumes import sagittal_views
from engine.mri.networks.windows import top_windows
from engine.mri.scores import UNET_METHOD
from engine.terms import Side


@pytest.fixture
def breast(mri):
    return mri.breasts[Side.LEFT]


@pytest.fixture
def view(mri):
    return sagittal_views(mri, 2.0, 0.8)[Side.LEFT]


@pytest.fixture
def on_lesion(phantom, view):
    return view.forward(phantom.lesion_masks[0][view.box])


def test_five_squares_on_one_lesion_are_one_finding_in_its_stored_place(phantom, breast, view, on_lesion):
    stored = ProbabilityMap(breast, view, on_lesion)
    (finding,) = stored.regions(must_point=False)
    assert finding.method == UNET_METHOD
    assert finding.centre_lps_mm == pytest.approx(phantom.lesion_centres_lps_mm[0], abs=2)
    squares = stored.squares(top_windows(on_lesion))
    assert [phantom.lesion_masks[0][square.box].any() for square in squares] == [True] * 5
    assert (stored.bands() >= 2).sum() == finding.mask.sum()
    assert set(np.unique(stored.bands())) == {0, 1, 2, 3}


def test_a_kinetic_region_that_the_network_misses_is_kept(breast, view, on_lesion):
    assert breast.regions
    assert ProbabilityMap(breast, view, 0 * on_lesion).regions(must_point=True) == breast.regions


def test_a_speck_that_the_network_marks_does_not_hide_the_mass_around_it(breast, view, on_lesion):
    depth = ndimage.distance_transform_edt(on_lesion > 0.5, view.spacing_mm)
    core = np.float32(depth > 0.65 * depth.max())
    speck, mass = ProbabilityMap(breast, view, core).regions(must_point=True)
    assert speck.size_mm < mass.size_mm / 2
    assert mass is breast.regions[0]


def test_a_faint_spot_is_shown_only_when_the_breast_must_be_looked_at_again(phantom, breast, view, on_lesion):
    stored = ProbabilityMap(replace(breast, regions=()), view, 0.2 * on_lesion)
    assert stored.regions(must_point=False) == ()
    (spot,) = stored.regions(must_point=True)
    assert spot.centre_lps_mm == pytest.approx(phantom.lesion_centres_lps_mm[0], abs=2)


def test_nothing_is_marked_outside_the_breast(breast, view, on_lesion):
    assert np.array_equal(ProbabilityMap(breast, view, np.ones_like(on_lesion)).bands() > 0, breast.mask)
