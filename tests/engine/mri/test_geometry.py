"""Grids, sizes, clock positions and resampling, against arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.mri.findings import Plane
from engine.mri.grids import Upright
from engine.mri.regions import clock_position, size_mm
from engine.mri.registration import Warp
from training.phantoms.mri import field_of_view

grids = st.builds(
    field_of_view,
    st.sampled_from(Plane),
    st.tuples(*[st.floats(0.6, 3)] * 3),
    shape=st.tuples(*[st.integers(8, 14)] * 3),
    tilt_deg=st.floats(-20, 20),
    flipped=st.sets(st.integers(0, 2)),
)


def places_mm(grid):
    return grid.to_lps_mm(np.moveaxis(np.indices(grid.shape), 0, -1))


@given(grids)
def test_an_upright_view_runs_up_back_and_left_and_keeps_each_value_in_its_place(grid):
    view = Upright(grid, 2)
    assert (np.diag(view.grid.affine[2::-1, :3]) > 0.8 * view.grid.spacing_mm).all()
    ramp = places_mm(grid) @ (1, 2, 3)
    np.testing.assert_allclose(view.reduce(ramp), places_mm(view.grid) @ (1, 2, 3), atol=1e-3)
    np.testing.assert_allclose(view.reduce(view.expand(view.reduce(ramp))), view.reduce(ramp), atol=1e-3)


@given(grids, st.tuples(*[st.floats(-1, 1)] * 3))
def test_undoing_a_shift_is_exact_for_a_parabola_and_stays_inside_its_mask(grid, shift_mm):
    def parabola(points_mm):
        along = (points_mm - grid.affine[:3, 3]) @ grid.affine[:3, :3] / grid.spacing_mm
        return (along**2).sum(axis=-1)

    nodes, inner = Upright(grid, 5).grid, np.pad(np.ones(np.subtract(grid.shape, 6), bool), 3)
    volume = parabola(places_mm(grid)).astype(np.float32)
    expected = np.where(inner, parabola(places_mm(grid) + shift_mm), volume)
    shifts_mm = np.broadcast_to(shift_mm, (*nodes.shape, 3))
    Warp(nodes, shifts_mm).undo(volume, grid, inner)
    np.testing.assert_allclose(volume, expected, atol=0.02)


@pytest.mark.parametrize("half_axes_mm", [(10, 10, 10), (15, 6, 6), (5, 8, 20)])
@pytest.mark.parametrize("spacing_mm", [(1, 0.7, 0.7), (3, 0.8, 0.8)])
def test_an_ellipsoid_measures_its_longest_axis(half_axes_mm, spacing_mm):
    grid = field_of_view(spacing_mm=spacing_mm, shape=(45, 64, 64), tilt_deg=15)
    points_mm = places_mm(grid).reshape(-1, 3)
    inside = (((points_mm - (0, -14, 0)) / half_axes_mm) ** 2).sum(axis=1) < 1
    assert size_mm(points_mm[inside], grid) == pytest.approx(2 * max(half_axes_mm), rel=0.08)


@pytest.mark.parametrize(
    ("left_mm", "up_mm", "clock"),
    [(0, 30, 12), (30, 0, 3), (0, -30, 6), (-30, 0, 9), (-15, 26, 11), (5, 5, None)],
)
@pytest.mark.parametrize("nipple_x_mm", [-90, 90])
def test_the_clock_is_read_facing_her(nipple_x_mm, left_mm, up_mm, clock):
    assert clock_position((nipple_x_mm + left_mm, -40, up_mm), (nipple_x_mm, -90, 0)) == clock
