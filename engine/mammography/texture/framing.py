"""From a view to the tensor that a network takes. Training and the node both come this way."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from engine.errors import NotScored
from engine.mammography import flavor
from engine.mammography.findings import View
from engine.mammography.outline import bounding_box
from engine.mammography.texture.card import Geometry, Intensity

COARSEST_RATIO = 2  # of stored to framed pixel spacing; beyond it the texture is not in the image


@dataclass(frozen=True, eq=False)
class Frame:
    """A breast in the top left corner of the networks' frame."""

    pixels: Tensor  # float32 (..., rows, columns), 0 outside the breast
    breast: Tensor  # bool (rows, columns)

    @property
    def tissue(self) -> np.ndarray:
        return self.pixels.numpy()[..., self.breast.numpy()]


def frame_view(view: View, geometry: Geometry) -> Frame:
    """The view's brightness: as shown, or in the fixed flavor if it is raw."""
    if view.raw is None:
        return frame(view.image, view, geometry)
    prepared = frame_prepared(view, geometry)
    flavored = flavor.flavorize(prepared.pixels[None], [flavor.FIXED_PROFILE], geometry.spacing_mm)
    return Frame(flavored[0], prepared.breast)


def frame_prepared(view: View, geometry: Geometry) -> Frame:
    """A raw view's two layers of `flavor.prepare`, from which any flavor can be made."""
    assert view.raw is not None
    return frame(flavor.prepare(view.raw, view.breast, _spacing_mm(view, geometry)), view, geometry)


def frame(pixels: np.ndarray, view: View, geometry: Geometry) -> Frame:
    """Resample, crop and pad (..., rows, columns) pixels that lie on the view's grid.

    The frame starts at the breast's first row and column, so the air around it makes no difference.
    """
    rows, columns = bounding_box(view.breast)
    breast = torch.from_numpy(view.breast[rows, columns].copy())
    tissue = torch.from_numpy(pixels[..., rows, columns].astype(np.float32)).where(breast, 0)
    tissue, breast = _resampled(tissue, breast, _spacing_mm(view, geometry) / geometry.spacing_mm)
    rows, columns = _fullest(breast.sum(1), geometry.rows), _fullest(breast.sum(0), geometry.columns)
    tissue, breast = tissue[..., rows, columns], breast[rows, columns]
    padding = (0, geometry.columns - breast.shape[1], 0, geometry.rows - breast.shape[0])
    return Frame(F.pad(tissue, padding), F.pad(breast, padding))


def standardise(pixels: Tensor, breast: Tensor, source: Intensity, target: Intensity) -> Tensor:
    """Map a device's brightness to the training set's, and zero the background."""
    return ((pixels - source.mean) * (target.deviation / source.deviation) + target.mean).where(breast, 0)


def _spacing_mm(view: View, geometry: Geometry) -> float:
    if view.spacing_mm is None:
        raise NotScored(f"The {view.name} image gives no pixel spacing, so its texture has no scale.")
    stored_mm = view.spacing_mm / min(view.placement.scale)
    if stored_mm > COARSEST_RATIO * geometry.spacing_mm:
        raise NotScored(
            f"The {view.name} image has pixels of {stored_mm:.2g} mm, "
            f"too coarse for a model that reads texture at {geometry.spacing_mm:g} mm."
        )
    return view.spacing_mm


def _resampled(tissue: Tensor, breast: Tensor, zoom: float) -> tuple[Tensor, Tensor]:
    """With anti-aliasing, and over breast pixels alone, so that air does not darken the skin line."""
    size = [max(1, round(length * zoom)) for length in breast.shape]
    if size == list(breast.shape):
        return tissue, breast
    layers = torch.cat([tissue.reshape(-1, *breast.shape), breast[None].float()])
    layers = F.interpolate(layers[None], size, mode="bilinear", antialias=True)[0]
    breast = layers[-1] >= 0.5
    return (layers[:-1] / layers[-1]).where(breast, 0).reshape(*tissue.shape[:-2], *size), breast


def _fullest(tissue_per_line: Tensor, length: int) -> slice:
    """The run of at most `length` lines that holds the most tissue."""
    start = int(tissue_per_line.unfold(0, min(length, len(tissue_per_line)), 1).sum(1).argmax())
    return slice(start, start + length)
