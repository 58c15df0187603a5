import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from engine.mri.filters import dilated, distance_mm, eroded
from engine.mri.findings import Grid

SHAPES = array_shapes(min_dims=3, max_dims=3, max_side=7)
MASKS = arrays(bool, SHAPES)


@given(MASKS | arrays(np.float32, SHAPES, elements=st.integers(-9, 9)), st.integers(1, 2))
def test_dilating_and_eroding_equal_scipys_filters_and_leave_the_volume_alone(volume, voxels):
    before = volume.copy()
    for ours, scipys in ((dilated, ndimage.maximum_filter), (eroded, ndimage.minimum_filter)):
        np.testing.assert_array_equal(ours(volume, voxels), scipys(before, 2 * voxels + 1), strict=True)
    np.testing.assert_array_equal(volume, before)


@given(MASKS, st.tuples(*[st.floats(0.3, 5)] * 3))
def test_distances_equal_scipys_for_any_mask_and_spacing(mask, spacing_mm):
    assume(mask.any())
    found = distance_mm(mask, Grid(mask.shape, np.diag([*spacing_mm, 1])))
    np.testing.assert_allclose(found, ndimage.distance_transform_edt(~mask, spacing_mm), rtol=1e-4)
