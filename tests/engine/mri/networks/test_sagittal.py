import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.mri.findings import Plane
from engine.mri.networks.sagittal import SagittalView
from engine.terms import Side
from training.phantoms.mri import field_of_view


def view_of(grid, side=Side.LEFT, slice_mm=3.0, pixel_mm=0.425):
    return SagittalView.of(grid, np.ones(grid.shape, bool), side, slice_mm, pixel_mm)


@pytest.mark.parametrize(
    ("plane", "stored_mm", "seen_mm"),
    [
        (Plane.SAGITTAL, (2.0, 0.78, 0.78), (2.0, 0.39, 0.39)),
        (Plane.SAGITTAL, (3.0, 0.61, 0.61), (3.0, 0.305, 0.305)),
        (Plane.SAGITTAL, (4.0, 0.6, 0.6), (4.0, 0.6, 0.6)),
        (Plane.SAGITTAL, (1.0, 0.35, 0.35), (3.0, 0.35, 0.35)),
        (Plane.AXIAL, (1.1, 0.76, 0.76), (3.0, 0.425, 0.425)),
        (Plane.CORONAL, (3.0, 0.5, 0.5), (3.0, 0.425, 0.425)),
    ],
)
def test_sagittal_pixels_over_the_papers_limit_are_halved_and_other_planes_take_the_cards_grid(
    plane, stored_mm, seen_mm
):
    assert view_of(field_of_view(plane, stored_mm, shape=(8, 8, 8))).spacing_mm == pytest.approx(seen_mm)


@settings(max_examples=20)
@given(st.sampled_from(Plane), st.sampled_from(Side), st.sets(st.integers(0, 2)))
def test_any_storage_is_seen_outward_downward_and_backward_and_returns_to_its_place(plane, side, flipped):
    grid = field_of_view(plane, (2.0, 1.0, 1.0), shape=(20, 30, 36), flipped=tuple(flipped))
    view = view_of(grid, side, pixel_mm=0.8)
    x, y, z = np.moveaxis(grid.to_lps_mm(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0)
    for axis, place in enumerate((x if side is Side.LEFT else -x, -z, y)):
        seen = view.forward(place)
        assert np.diff(seen, axis=axis)[2:-2, 2:-2, 2:-2] == pytest.approx(view.spacing_mm[axis], rel=0.15)
        assert np.abs(view.backward(seen) - place)[5:-5, 5:-5, 5:-5].max() < 0.2


def test_a_vessel_between_two_sagittal_slices_is_not_lost():
    grid = field_of_view(Plane.AXIAL, (1.0, 0.5, 0.5), shape=(4, 4, 60))
    totals = [
        view_of(grid).forward(1.0 * (np.indices(grid.shape)[2] == column)).sum() for column in range(20, 30)
    ]
    assert totals == pytest.approx([totals[0]] * 10)
    assert totals[0] > 0


def test_a_sagittal_box_covers_the_stored_voxels_that_it_came_from():
    grid = field_of_view(Plane.AXIAL, (2.0, 1.0, 1.0), shape=(30, 60, 90))
    mask = np.zeros(grid.shape, bool)
    mask[8:25, 20:50, 40:80] = True
    view = SagittalView.of(grid, mask, Side.RIGHT, 3.0, 0.5)
    stored = np.zeros(grid.shape, np.float32)
    stored[12, 30, 61] = 1
    seen = view.forward(stored[view.box])
    index, row, column = np.unravel_index(seen.argmax(), seen.shape)
    box = view.stored_box(np.s_[index : index + 1, row - 8 : row + 8, column - 8 : column + 8])
    assert stored[box].sum() == 1
    assert stored[box].shape == pytest.approx((4, 8, 3), abs=1)
