import subprocess
import sys
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from benchmarks.gpu import breast_views
from engine.mammography.texture import fast
from engine.mammography.texture.card import REDUCED, Geometry
from engine.mammography.texture.convolutions import WinogradConvolution
from engine.mammography.texture.fast import FastEnsemble
from engine.mammography.texture.model import load_networks

CPU = torch.device("cpu")
FULL = Geometry().shape


@pytest.fixture(scope="module")
def networks(fitted_bundle):
    return list(load_networks(fitted_bundle))


@pytest.fixture(scope="module")
def single(networks):
    return cache(lambda shape: FastEnsemble(networks[:1], shape, CPU))


def assert_close(ours, plain, tolerance=1e-4):
    """Relative to each network's largest value."""
    scale = plain.abs().transpose(0, 1).flatten(1).amax(1)
    assert ((ours - plain).abs().transpose(1, -1) <= tolerance * scale).all()


def assert_equals_plain(ensemble, networks, views):
    features = torch.stack([network.features(views) for network in networks], 1)
    logits = torch.stack([network.head(features[:, index]) for index, network in enumerate(networks)], 1)
    assert_close(ensemble.features(views).cpu(), features)
    assert_close(ensemble(views), logits)
    return logits


def test_five_different_networks_give_their_plain_features_and_logits(networks):
    views = breast_views(REDUCED.shape) * torch.tensor([0.4, 0.6, 0.8, 1])[:, None, None]
    logits = assert_equals_plain(FastEnsemble(networks, REDUCED.shape, CPU), networks, views)
    assert logits.std(0).min() > 0.01
    assert logits.std(1).min() > 0.01


def test_a_full_size_view_gives_its_plain_features_and_logit(networks, single):
    assert_equals_plain(single(FULL), networks[:1], breast_views(FULL)[:1])


@pytest.mark.slow
def test_five_networks_agree_at_full_size_whether_or_not_the_breast_fills_the_frame(networks):
    views = torch.cat([breast_views(FULL)[::3], torch.rand(1, *FULL)])
    logits = assert_equals_plain(FastEnsemble(networks, FULL, CPU), networks, views)
    assert logits.std(0).min() > 0.01


# Long enough that the background's table is shorter than the frame in the last layer too.
@pytest.mark.parametrize("shape", [(641, 34), (33, 640), (7, 9)])
@settings(max_examples=10)
@given(data=st.data())
def test_any_mask_gives_the_plain_features(networks, single, shape, data):
    views = torch.zeros(2, *shape)
    for view in views:
        for _ in range(data.draw(st.integers(0, 2))):
            rows, columns = (sorted(data.draw(st.integers(0, size - 1)) for _ in "ab") for size in shape)
            view[rows[0] : rows[1] + 1, columns[0] : columns[1] + 1] = data.draw(st.floats(-1, 2))
    assert_close(single(shape).features(views), networks[0].features(views)[:, None])


def test_narrow_bands_and_single_views_change_nothing(networks, monkeypatch):
    monkeypatch.setattr(fast, "CPU_PORTIONS", (1, 4096))
    assert_equals_plain(FastEnsemble(networks[:1], (150, 118), CPU), networks[:1], breast_views((150, 118)))


def test_a_processor_without_onednn_gives_the_same(networks, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    assert_equals_plain(FastEnsemble(networks[:1], (150, 118), CPU), networks[:1], breast_views((150, 118)))


@given(views=st.integers(1, 2), rows=st.integers(3, 14), columns=st.integers(3, 6))
def test_winograds_convolution_equals_the_direct_one(views, rows, columns):
    torch.manual_seed(0)
    weight, bias, x = torch.randn(16, 16, 3, 3), torch.randn(16), torch.randn(views, rows, columns, 16)
    direct = F.conv2d(x.permute(0, 3, 1, 2), weight, bias).permute(0, 2, 3, 1)
    torch.testing.assert_close(WinogradConvolution(weight, bias)(x), direct, atol=2e-4, rtol=0)


def test_half_precision_is_near_and_exact_for_an_empty_frame(networks):
    views = torch.cat([breast_views((150, 118))[:1], torch.zeros(1, 150, 118)])
    half = FastEnsemble(networks[:1], (150, 118), CPU, torch.bfloat16).features(views)
    plain = networks[0].features(views)[:, None]
    assert_close(half[:1], plain[:1], tolerance=0.1)
    assert_close(half[1:], plain[1:])


def test_a_view_of_another_size_is_an_error(single):
    with pytest.raises(ValueError, match="do not fit"):
        single((7, 9))(torch.zeros(1, 8, 9))


def test_the_gpu_benchmark_needs_only_torch_and_numpy():
    absent = "pydantic", "pydicom", "scipy", "skimage", "safetensors", "PIL"
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import benchmarks.gpu"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=fast.__file__.rsplit("/engine/", 1)[0])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize(("precision", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
def test_cuda_agrees_with_the_cpu(networks, precision, tolerance):
    views = breast_views(FULL)
    cpu, cuda = (
        FastEnsemble(networks, FULL, CPU),
        FastEnsemble(networks, FULL, torch.device("cuda"), precision),
    )
    assert_close(cuda.features(views).cpu(), cpu.features(views), tolerance)
    assert_close(cuda(views), cpu(views), tolerance)
