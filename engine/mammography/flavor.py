"""Flavorization: a raw view as different vendors might have processed it (Lauritzen et al., section 3.3).

`prepare` does once what no profile changes; `flavorize` does the rest for a batch, on any torch device.
Brightness runs from 0 to 1, which is the paper's I / Imax.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import torch
from scipy import ndimage
from skimage.filters import threshold_otsu
from torch import Tensor
from torch.nn import functional as F

LOG_LEVEL = 2.7  # stands for log10 of the mean raw value in equation 1, which frees it of detector gain
RIM_REACH = 2.5  # Otsu's threshold lies within the fall-off, which goes on this many times as deep
RINGS = 24
INNER_RING = 1.1  # fully compressed tissue up to this depth sets the level that the rim is raised to
CELL_MM, NEIGHBOURHOOD_MM = 8.0, 12.0  # the grid and the Gaussian width of a ring's local mean
LOW_PASS_GRID_MM = 1.0
TONE_SEGMENTS = 6


@dataclass(frozen=True)
class Profile:
    alpha: float  # steepness of the tone curve
    beta: float  # its offset: more is darker
    gamma: float  # overall gain
    delta: float  # strength of the local contrast
    low_pass_mm: float


PROFILES = (
    Profile(4.0, 0.7, 1.15, 1.5, 8.0),
    Profile(4.3, 1.2, 1.35, 5.0, 2.0),
    Profile(4.6, 0.9, 1.30, 3.0, 4.0),
    Profile(4.9, 0.8, 1.40, 2.0, 2.5),
    Profile(5.2, 1.1, 1.20, 4.5, 6.0),
    Profile(5.5, 1.0, 1.50, 3.5, 10.0),
    Profile(4.75, 1.05, 1.45, 4.0, 3.0),
)
TRAINING_PROFILES, TEST_PROFILE = PROFILES[:6], PROFILES[6]
FIXED_PROFILE = PROFILES[2]  # for a raw view that is to be assessed


def prepare(raw: np.ndarray, breast: np.ndarray, spacing_mm: float) -> np.ndarray:
    """Step 1, and what else no profile changes: (2, rows, columns), 0 outside the breast.

    The first layer is equation 1's `u`. The second is the distance from the skin in widths of the
    uncompressed rim, so tissue beyond 1 is fully compressed. `raw` is linear in exposure.
    """
    exposure = np.maximum(raw[breast], raw[breast].max() * 1e-4, dtype=np.float32)
    distance = _distance_from_skin(breast)[breast]
    log_exposure = np.log10(exposure)
    thin_share = np.mean(log_exposure > threshold_otsu(log_exposure))
    rim = min(RIM_REACH * np.quantile(distance, thin_share), 30 / spacing_mm, np.quantile(distance, 0.7))
    compressed = exposure[distance >= rim].mean()
    layers = np.zeros((2, *raw.shape), np.float32)
    layers[0, breast] = np.maximum(0, 1 + (log_exposure - np.log10(compressed)) / LOG_LEVEL) ** 2 - 1
    layers[1, breast] = distance / rim
    return layers


def flavorize(prepared: Tensor, profiles: Sequence[Profile], spacing_mm: float) -> Tensor:
    """Steps 2 to 4: (n, 2, rows, columns) from `prepare` and a profile each, to (n, rows, columns)."""
    u, depth = prepared.float().unbind(1)
    alpha, beta, gamma, delta, low_pass_mm = u.new_tensor([astuple(p) for p in profiles]).T[..., None, None]
    breast = depth > 0
    toned = torch.sigmoid(-alpha * u - beta) * breast
    corrected = _correct_edge(toned, depth, torch.sigmoid(-beta), spacing_mm)
    return _enhance(corrected, breast, gamma, delta, low_pass_mm / spacing_mm, spacing_mm)


def present(raw: np.ndarray, breast: np.ndarray, spacing_mm: float) -> np.ndarray:
    """One raw view in the fixed flavor."""
    prepared = torch.from_numpy(prepare(raw, breast, spacing_mm))
    return flavorize(prepared[None], [FIXED_PROFILE], spacing_mm)[0].numpy()


def retone(images: Tensor, breast: Tensor, spacing_mm: float, generator: torch.Generator) -> Tensor:
    """For sites without raw views: (n, rows, columns) processed views, each in a random look.

    A random rising tone curve stands in for steps 2 and 3, and step 4 softens or sharpens at random. This
    is our extension of the paper. `generator` is on the CPU, so a seed gives the same looks on any device.
    """
    draws = torch.rand(len(images), TONE_SEGMENTS + 2, generator=generator).to(images.device)
    rises = (1.4 * draws[:, 2:]).softmax(1)
    position = images.flatten(1).clamp(0, 1) * TONE_SEGMENTS
    segment = position.long().clamp(max=TONE_SEGMENTS - 1)
    toned = rises.cumsum(1).gather(1, segment) - rises.gather(1, segment) * (segment + 1 - position)
    delta, low_pass_mm = -1 + 4 * draws[:, 0, None, None], 2 + 8 * draws[:, 1, None, None]
    return _enhance(toned.view_as(images) * breast, breast, 1.0, delta, low_pass_mm / spacing_mm, spacing_mm)


def _distance_from_skin(breast: np.ndarray) -> np.ndarray:
    """In pixels. Where much of an image edge is tissue, that is the chest wall or a cut, and not skin."""
    padded = np.pad(breast, 1, mode="edge")
    for edge in (padded[0], padded[-1], padded[:, 0], padded[:, -1]):
        edge &= edge.mean() > 0.25
    return ndimage.distance_transform_edt(padded)[1:-1, 1:-1]


def _correct_edge(images: Tensor, depth: Tensor, ceiling: Tensor, spacing_mm: float) -> Tensor:
    """Step 3, after Tortajada et al.: raise each ring of the rim to the local mean of the ring inside it.

    Taken outward ring by ring, those factors multiply up to the innermost ring's local mean over the
    ring's own, so all rings are done at once. Local means are kept on a coarse grid for each ring.
    We add a `ceiling`, the breast's mean tone, or fat beside muscle or gland would be made as bright.
    """
    view, row, column = torch.nonzero((depth > 0) & (depth < INNER_RING), as_tuple=True)
    values = images[view, row, column]
    # Thickness rises as the square root of depth, so rings spaced this way are equal steps of it.
    ring = view * (RINGS + 1) + depth[view, row, column].clamp(max=1).sqrt() * (RINGS - 1)
    down, across = row * (spacing_mm / CELL_MM), column * (spacing_mm / CELL_MM)
    rows, columns = (int(size * spacing_mm / CELL_MM) + 2 for size in images.shape[1:])

    sums = images.new_zeros(2, len(images) * (RINGS + 1) * rows * columns)
    cell = (ring.long() * rows + down.round().long()) * columns + across.round().long()
    weighed = torch.stack([values, torch.ones_like(values)])
    sums.index_add_(1, cell, weighed * (1 - ring.frac()))
    sums.index_add_(1, cell + rows * columns, weighed * ring.frac())
    width = images.new_tensor(NEIGHBOURHOOD_MM / CELL_MM)
    total, count = _blur(sums.view(2, len(images), RINGS + 1, rows, columns).unbind(), width, (rows, columns))
    means = total / count
    level = means[:, RINGS - 1].minimum(ceiling)
    log_gain = (level[:, None] / means).log().nan_to_num(0, 0, 0).clamp(min=0).flatten(0, 1)

    where = torch.stack([across / (columns - 1), down / (rows - 1), ring / (len(log_gain) - 1)], 1) * 2 - 1
    gain = F.grid_sample(log_gain[None, None], where[None, None, None], align_corners=True).exp().flatten()
    return images.index_put((view, row, column), values * gain)


def _enhance(
    images: Tensor, breast: Tensor, gamma: Tensor | float, delta: Tensor, width: Tensor, spacing_mm: float
) -> Tensor:
    """Step 4, equation 2. The low-pass, of Gaussian `width` in pixels, takes in breast pixels alone."""
    shape = images.shape[1:]
    rows, columns = (min(size, int(size * spacing_mm / LOW_PASS_GRID_MM) + 2) for size in shape)
    total, count = _blur((images, breast.float()), width, (rows, columns))
    low_pass = F.interpolate(
        (total / count.clamp(min=1e-6))[None], shape, mode="bilinear", align_corners=True
    )
    return (images * (gamma + delta * (images - low_pass[0]))).clamp(0, 1)


def _blur(layers: Sequence[Tensor], width: Tensor, shape: tuple[int, int]) -> list[Tensor]:
    """Gaussian-weighted sums over each layer's last two axes, at `shape` evenly spaced points."""

    def weights(points: int, size: int) -> Tensor:
        centres = torch.linspace(0, size - 1, points, device=width.device)
        distance = (centres[:, None] - torch.arange(size, device=width.device)) / width
        # Cut off, since products of the far tails are denormal numbers, which a CPU is slow at.
        return torch.exp(-0.5 * distance.square().clamp(max=36)) * (distance.abs() < 6)

    down, across = map(weights, shape, layers[0].shape[-2:])
    return [down @ layer @ across.mT for layer in layers]
