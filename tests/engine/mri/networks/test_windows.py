from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from benchmarks.unet import random_unet
from engine.mri.networks.mirror import Mirror, counterpart_places
from engine.mri.networks.streaming import StreamingUNet
from engine.mri.networks.unet import cut, patch_box
from engine.mri.networks.volumes import BreastVolume, breast_volumes, sagittal_views
from engine.mri.networks.windows import top_windows, window_features
from engine.terms import Side


def test_the_top_five_are_the_best_of_a_half_overlapping_grid():
    probability = np.random.default_rng(0).random((3, 110, 80), np.float32)
    corners = [
        (index, row, column) for index in range(3) for row in (0, 24, 48, 72) for column in (0, 24, 48)
    ]
    best = sorted(corners, key=lambda corner: -cut(probability, corner, (1, 49, 49)).mean())[:5]
    assert [tuple(span.start for span in window) for window in top_windows(probability)] == best


def test_a_breast_with_fewer_than_five_windows_repeats_them():
    assert [window[0].start for window in top_windows(np.ones((2, 9, 9), np.float32))] == [0, 1, 0, 1, 0]


def test_window_features_are_the_patches_and_zeros_stand_for_a_missing_breast():
    unet = random_unet(2)
    own, other = np.random.default_rng(0).standard_normal((2, 3, 30, 80, 70), np.float32)
    same_places = np.stack(np.meshgrid(*([0, length - 1] for length in own.shape[1:]), indexing="ij"))
    volume = BreastVolume(
        own, np.ones(own.shape[1:], bool), Mirror(other, same_places.astype(np.float32), own.shape[1:])
    )
    corners = [(4, 24, 0), (29, 48, 24), (2, 24, 0), (4, 24, 0), (0, 0, 0)]
    windows = [
        np.s_[index : index + 1, row : row + 49, column : column + 49] for index, row, column in corners
    ]
    patches = np.stack([cut(breast, *patch_box(corner, 53)) for corner in corners for breast in (own, other)])
    expected = unet.features(torch.from_numpy(patches)).detach().numpy()[..., :49, :49].reshape(5, 32, 49, 49)
    rounding = 1e-4 * np.abs(expected).max()  # the other breast is interpolated at float32 places
    np.testing.assert_allclose(window_features(StreamingUNet(unet), volume, windows), expected, atol=rounding)
    expected[:, 16:] = 0
    alone = window_features(StreamingUNet(unet), replace(volume, mirror=None), windows)
    np.testing.assert_allclose(alone, expected, rtol=1e-5, atol=1e-4)


def test_the_other_breast_is_laid_on_this_one(mri):
    own, spacing_mm = breast_volumes(mri, sagittal_views(mri, 3.0, 2.5))[Side.LEFT], np.array([3.0, 2.5, 2.5])
    image = own.channels[0] * own.mask
    other = ndimage.zoom(np.pad(image, ((3, 0), (6, 0), (0, 5))), (1, 1.06, 1), order=1)
    mirror = Mirror(other[None], counterpart_places(image, spacing_mm, other, spacing_mm), image.shape)
    assert np.corrcoef(mirror.cut((0, 0, 0), image.shape).ravel(), image.ravel())[0, 1] > 0.95


@pytest.mark.parametrize("side", Side)
def test_each_breast_is_shown_the_other_as_its_mirror_image(mri, side):
    volumes = breast_volumes(mri, sagittal_views(mri, 3.0, 2.5))
    own = volumes[side]
    assert own.mirror.channels is volumes[side.other].channels
    seen = replace(own.mirror, channels=volumes[side.other].mask[None].astype(np.float32)).cut(
        (0, 0, 0), own.mask.shape
    )
    assert ((seen[0] > 0.5) & own.mask).sum() / ((seen[0] > 0.5) | own.mask).sum() > 0.8
