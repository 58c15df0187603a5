import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.gpu import breast_views
from engine.mammography.texture import fast, operations
from engine.mammography.texture.card import REDUCED, Geometry
from engine.mammography.texture.fast import FastEnsemble, half_precision_of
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


@pytest.mark.parametrize(("shape", "large_tile_pixels"), [((97, 130), 0), ((70, 33), 10**9)])
def test_either_winograd_tile_gives_the_same_in_every_layer(networks, monkeypatch, shape, large_tile_pixels):
    monkeypatch.setattr(operations, "PACKED_PIXELS", 0)
    monkeypatch.setattr(operations, "LARGE_TILE_PIXELS", large_tile_pixels)
    monkeypatch.setattr(operations, "WINOGRAD_BYTES", 20)
    views = torch.cat([breast_views(shape)[:1], torch.ones(1, *shape)])
    assert_equals_plain(FastEnsemble(networks[:1], shape, CPU), networks[:1], views)


def test_a_views_features_do_not_depend_on_its_batch_or_on_other_threads(single, monkeypatch):
    ensemble, views = single(REDUCED.shape), breast_views(REDUCED.shape)
    together = ensemble.features(views)
    with ThreadPoolExecutor(4) as pool:
        assert_close(torch.cat(list(pool.map(ensemble.features, views.split(1)))), together, 1e-6)
    monkeypatch.setattr(fast, "CPU_PIXELS", 1)
    assert_close(ensemble.features(views), together, 1e-6)


def test_the_operations_of_a_gpu_give_the_same_and_make_no_tensor_on_the_default_device(
    networks, monkeypatch
):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    monkeypatch.setattr(fast, "CPU_NETWORKS", 2)
    views = breast_views(REDUCED.shape)[:2]
    with torch.device("meta"):
        logits = FastEnsemble(networks[:3], REDUCED.shape, CPU)(views)
    assert_close(logits, torch.stack([network(views) for network in networks[:3]], 1))


def test_a_pixel_that_is_not_a_number_is_not_lost(single):
    views = breast_views(REDUCED.shape)[:2]
    views[0, 40, 20] = torch.nan
    assert single(REDUCED.shape)(views).isnan().flatten().tolist() == [True, False]


@pytest.mark.parametrize(("precision", "tolerance"), [(torch.bfloat16, 0.1), (torch.float16, 0.01)])
def test_half_precision_is_near_and_exact_for_an_empty_frame(networks, monkeypatch, precision, tolerance):
    if precision is not half_precision_of(CPU):
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    monkeypatch.setattr(operations, "PACKED_PIXELS", 16)
    views = torch.cat([breast_views((70, 50))[:1], torch.zeros(1, 70, 50)])
    half = FastEnsemble(networks[:1], (70, 50), CPU, precision).features(views)
    plain = networks[0].features(views)[:, None]
    assert_close(half[:1], plain[:1], tolerance)
    assert_close(half[1:], plain[1:])


def test_a_view_of_another_size_is_an_error(single):
    with pytest.raises(ValueError, match="do not fit"):
        single((7, 9))(torch.zeros(1, 8, 9))


def test_the_gpu_benchmark_needs_only_torch_and_numpy():
    absent = "pydantic", "pydicom", "scipy", "skimage", "safetensors", "PIL"
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import benchmarks.gpu"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=fast.__file__.rsplit("/engine/", 1)[0])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_cuda_agrees_with_the_cpu_in_full_and_half_precision(networks):
    gpu, views = torch.device("cuda"), torch.cat([breast_views(FULL), torch.rand(1, *FULL)])
    cpu, cuda = (FastEnsemble(networks, FULL, device) for device in (CPU, gpu))
    features = cpu.features(views)
    assert_close(cuda.features(views).cpu(), features)
    assert_close(cuda(views), cpu(views))
    half = FastEnsemble(networks, FULL, gpu, half_precision_of(gpu))
    assert_close(half.features(views).cpu(), features, tolerance=0.01)
