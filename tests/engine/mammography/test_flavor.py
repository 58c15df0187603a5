import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from engine.mammography.flavor import PROFILES, Profile, flavorize, prepare, present, retone

SPACING_MM = 1.0
DOWN, ACROSS = np.mgrid[:201, :100]
DEPTH_MM = 100 - np.hypot(DOWN - 100, ACROSS)  # cropped tight, as views are
BREAST = DEPTH_MM > 0
GLAND = np.hypot(DOWN - 100, ACROSS - 30) < 12
# Fat 50 mm thick, rounding off over the last 20 mm.
FAT = np.exp(-0.045 * 50 * np.sqrt(1 - (1 - np.clip(DEPTH_MM / 20, 0, 1)) ** 2))
RAW = (5000 * FAT * np.exp(-0.5 * GLAND)).astype(np.float32)


def prepared(raw=RAW):
    return torch.from_numpy(prepare(raw, BREAST, SPACING_MM))[None]


def test_seven_profiles_span_the_papers_ranges():
    alphas, betas = sorted(p.alpha for p in PROFILES), sorted(p.beta for p in PROFILES)
    assert (len(set(PROFILES)), alphas[0], alphas[-1], betas[0], betas[-1]) == (7, 4, 5.5, 0.7, 1.2)


def test_compressed_tissue_follows_equation_1():
    shown = flavorize(prepared(), [Profile(5, 1, gamma=1, delta=0, low_pass_mm=4)], SPACING_MM)[0].numpy()
    u = (1 + np.log10(RAW / RAW[DEPTH_MM > 20].mean()) / 2.7) ** 2 - 1
    np.testing.assert_allclose(shown[DEPTH_MM > 25], (1 / (1 + np.exp(5 * u + 1)))[DEPTH_MM > 25], atol=0.01)
    assert not shown[~BREAST].any()


def test_local_contrast_follows_equation_2():
    profiles = [Profile(5, 1, 1, 0, 4), Profile(5, 1, gamma=1.2, delta=3, low_pass_mm=4)]
    before, after = flavorize(prepared().expand(2, -1, -1, -1), profiles, SPACING_MM).numpy()
    expected = 1.2 * before + 3 * (before - ndimage.gaussian_filter(before, 4)) * before
    inner = (DEPTH_MM > 20) & (ACROSS > 12)
    np.testing.assert_allclose(after[inner], expected[inner], atol=0.003)


def test_fat_is_about_as_bright_at_the_skin_as_under_the_paddle():
    shown = present(RAW, BREAST, SPACING_MM)
    under_paddle = np.median(shown[DEPTH_MM > 25])
    low, high = np.percentile(shown[(DEPTH_MM > 2) & (DEPTH_MM < 20)] / under_paddle, [1, 99])
    assert 0.7 < low < high < 1.25
    assert shown[GLAND].mean() > 1.4 * under_paddle


@given(gain=st.floats(1e-3, 1e3))
def test_the_detectors_gain_makes_no_difference(gain):
    np.testing.assert_allclose(prepared(RAW * gain), prepared(), atol=1e-4)


def test_a_views_flavor_does_not_depend_on_the_rest_of_its_batch():
    batch = torch.cat([prepared(), prepared(RAW**1.3).flip(3), prepared()])
    together = flavorize(batch, PROFILES[:3], SPACING_MM)
    for view, profile, shown in zip(batch, PROFILES, together, strict=False):
        torch.testing.assert_close(flavorize(view[None], [profile], SPACING_MM)[0], shown, atol=1e-4, rtol=0)


@given(
    seed=st.integers(0, 999), shape=st.tuples(st.integers(1, 30), st.integers(1, 30)), top=st.integers(2, 99)
)
def test_any_raw_image_gives_brightness_from_0_to_1(seed, shape, top):
    rng = np.random.default_rng(seed)
    raw, breast = rng.integers(1, top, shape).astype(np.float32), rng.random(shape) < rng.uniform(0, 1.5)
    breast[0, 0] = True
    shown = present(raw, breast, 2.0)
    assert ((shown >= 0) & (shown <= 1)).all()


def test_retoning_keeps_the_order_of_tones_and_follows_its_seed():
    steps = torch.linspace(0.05, 0.95, 7).repeat_interleave(80).expand(16, 4, -1)
    breast = torch.ones_like(steps, dtype=torch.bool)
    first, again = (retone(steps, breast, SPACING_MM, torch.Generator().manual_seed(1)) for _ in range(2))
    assert torch.equal(first, again)
    assert (first[:, 0, 40::80].diff() > 0).all()
    assert first[:, 0, 280].std() > 0.03


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_cuda_agrees_with_the_cpu():
    batch = prepared().expand(7, -1, -1, -1)
    on_cuda = flavorize(batch.cuda(), PROFILES, SPACING_MM).cpu()
    torch.testing.assert_close(on_cuda, flavorize(batch, PROFILES, SPACING_MM), atol=1e-3, rtol=0)
