import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.unet import in_slabs, patch_by_patch, random_unet
from engine.mri.networks.streaming import StreamingUNet
from engine.mri.networks.unet import UNet


def volume(shape, seed=0):
    return np.random.default_rng(seed).standard_normal((3, *shape), np.float32)


def test_a_patch_gives_its_middle_slice():
    patches = torch.zeros(1, 3, 19, 75, 75)
    assert UNet(2).features(patches).shape == (1, 16, 1, 37, 37)


def test_the_whole_breast_equals_its_patches_at_full_width():
    unet, channels = random_unet(16), volume((3, 70, 50))
    mask = np.ones(channels.shape[1:], bool)
    reference = patch_by_patch(unet, channels, mask)
    assert reference.std() > 0.05
    np.testing.assert_allclose(StreamingUNet(unet).logits(channels, mask), reference, rtol=0, atol=1e-4)


@settings(max_examples=15)
@given(st.tuples(st.integers(1, 24), st.integers(1, 130), st.integers(1, 130)), st.integers(0, 99))
def test_any_mask_on_any_volume_gives_the_logits_of_patches(shape, seed):
    unet, channels = random_unet(2), volume(shape, seed)
    mask = np.zeros(shape, bool)
    mask.flat[np.random.default_rng(seed).integers(mask.size, size=seed % 9)] = True
    logits = StreamingUNet(unet).logits(channels, mask)
    np.testing.assert_allclose(logits, patch_by_patch(unet, channels, mask), rtol=0, atol=1e-4)


def test_the_slab_baseline_does_the_same_work():
    unet, channels = random_unet(2), volume((7, 40, 45))
    logits = StreamingUNet(unet).logits(channels, np.ones(channels.shape[1:], bool))
    np.testing.assert_allclose(in_slabs(unet, channels, slab=4), logits, rtol=0, atol=1e-4)


def test_no_convolution_is_left_to_round_as_cudnn_likes(monkeypatch):
    unet, conv2d, may_round = random_unet(2), torch.nn.functional.conv2d, set()

    def watched(*arguments, **options):
        may_round.add(torch.backends.cudnn.allow_tf32)
        return conv2d(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "conv2d", watched)
    streaming = StreamingUNet(unet)
    streaming.logits(volume((1, 8, 8)), np.ones((1, 8, 8), bool))
    streaming.features(volume((19, 75, 75)), [0])
    assert may_round == {False}


def test_the_benchmark_needs_only_torch_and_numpy():
    others = "{'pydantic', 'pydicom', 'scipy', 'SimpleITK', 'pandas', 'safetensors'}"
    check = f"import sys, benchmarks.unet; sys.exit(bool({others} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_agrees_with_the_cpu():
    channels = volume((12, 90, 90))
    mask = np.ones(channels.shape[1:], bool)
    on_cpu, on_cuda = (StreamingUNet(random_unet().to(to)).logits(channels, mask) for to in ("cpu", "cuda"))
    np.testing.assert_allclose(on_cuda, on_cpu, rtol=0, atol=1e-4)
    patch = volume((19, 75, 75))
    on_cpu, on_cuda = (StreamingUNet(random_unet().to(to)).features(patch, [0]) for to in ("cpu", "cuda"))
    np.testing.assert_allclose(on_cuda, on_cpu, rtol=0, atol=1e-4)
