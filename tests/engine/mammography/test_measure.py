import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.mammography.categories import DEFAULT_CUT_POINTS_PCT, category, plausible_categories
from engine.mammography.measure import measure_mammogram
from engine.options import Options
from engine.terms import Category, Side
from tests.engine.mammography.exams import (
    L_CC,
    L_MLO,
    R_CC,
    R_MLO,
    edit,
    phantom,
    study_of,
    with_pixels,
)


@pytest.fixture
def measure(tmp_path):
    return lambda images, **options: measure_mammogram(study_of(images, tmp_path), Options(**options))


@pytest.mark.parametrize("look", ["soft", "crisp", "dark", "raw"])
def test_density_follows_the_gland_that_a_phantom_was_given(measure, look):
    found = [measure(phantom(look, density=share)).percent_density for share in (0.1, 0.35, 0.6)]
    assert found == sorted(found)
    assert found == pytest.approx([10, 35, 60], abs=12)


@pytest.mark.parametrize("look", ["soft", "crisp", "dark", "raw"])
def test_an_evenly_dense_breast_is_not_taken_for_a_fatty_one(measure, look):
    assert measure(phantom(look, density=0.8)).category is Category.D


def test_the_muscle_is_found_in_oblique_views_and_is_never_dense(measure):
    views = measure(phantom()).views
    assert views[L_CC].pectoral.mean() < 0.01
    oblique = views[L_MLO]
    assert oblique.pectoral[:20, :10].all()
    assert not oblique.pectoral[-20:].any()
    assert not (oblique.dense & (oblique.pectoral | ~oblique.view.breast)).any()


def test_areas_and_percent_density_are_those_of_the_masks(measure):
    for each in measure(phantom()).views:
        assert each.dense_area_cm2 == pytest.approx(0.04 * each.dense.sum())
        assert each.breast_area_cm2 == pytest.approx(0.04 * (each.view.breast & ~each.pectoral).sum())
        assert each.percent_density == pytest.approx(100 * each.dense_area_cm2 / each.breast_area_cm2)


def test_each_breast_counts_equally_when_a_view_is_missing(measure):
    dense, fatty = phantom(density=0.6), phantom(density=0.1)
    found = measure([dense[R_CC], fatty[L_CC], dense[R_MLO]])
    right_cc, left_cc, right_mlo = (each.percent_density for each in found.views)
    assert found.breast_density_pct == pytest.approx(
        {Side.LEFT: left_cc, Side.RIGHT: (right_cc + right_mlo) / 2}
    )
    assert found.percent_density == pytest.approx(left_cc / 2 + (right_cc + right_mlo) / 4)


def test_a_breast_that_was_not_imaged_gets_no_number(measure):
    assert list(measure([phantom()[L_CC]]).breast_density_pct) == [Side.LEFT]


def test_without_a_spacing_there_is_the_same_density_and_no_area(measure):
    expected = measure(phantom()).percent_density
    found = measure([edit(image, ImagerPixelSpacing=None) for image in phantom()])
    assert found.percent_density == expected
    assert {(v.dense_area_cm2, v.breast_area_cm2, v.view.spacing_mm) for v in found.views} == {(None,) * 3}
    assert "no area" in found.notes[-1]


def test_a_wider_window_does_not_change_the_density(measure):
    pale = [with_pixels(i, np.where(i.pixel_array > 0, 2000 + i.pixel_array // 4, 0)) for i in phantom()]
    assert measure(pale).percent_density == pytest.approx(measure(phantom()).percent_density, abs=0.5)


def test_a_sites_cut_points_replace_the_built_in_ones(measure):
    assert measure(phantom(), density_cut_points_pct=(1, 2, 3)).plausible_categories == (Category.D,)
    assert measure(phantom(), density_cut_points_pct=(90, 92, 94)).category is Category.A


@given(st.floats(0, 100))
def test_the_estimate_is_always_plausible(percent_density):
    cuts = DEFAULT_CUT_POINTS_PCT
    assert category(percent_density, cuts) in plausible_categories(percent_density, cuts)


@pytest.mark.parametrize(("cut", "both"), [*zip(DEFAULT_CUT_POINTS_PCT, ["ab", "bc", "cd"], strict=True)])
def test_at_a_cut_point_the_higher_category_is_given_and_both_are_plausible(cut, both):
    assert category(cut, DEFAULT_CUT_POINTS_PCT) == both[1]
    assert set(both) <= set(plausible_categories(cut, DEFAULT_CUT_POINTS_PCT))
