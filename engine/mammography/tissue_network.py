"""A small U-Net that gives each place in a breast its chance of being fat, dense tissue or muscle.

It runs in NumPy, so density needs neither torch nor a download. `training.density` fits it.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from safetensors.numpy import load_file
from scipy import ndimage
from scipy.special import softmax

WEIGHTS = Path(__file__).with_suffix(".safetensors")
CANVAS = (192, 112)  # every breast is stretched to this, so neither its size nor the spacing matters
LEVELS = 4
FAT, DENSE, MUSCLE = range(3)


def chances(image: np.ndarray, breast: np.ndarray, oblique: bool) -> np.ndarray:
    """(3, rows, columns) at half the canvas's size, for an upright breast that is cropped to its box."""
    logits = wire(features(*to_canvas(image, breast), oblique), _layer, _enlarge)
    return softmax(logits, axis=0)


def to_canvas(image: np.ndarray, breast: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cover = resize(breast, CANVAS)
    return resize(image * breast, CANVAS) / np.maximum(cover, 1e-3), cover > 0.5


def resize(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    picture = Image.fromarray(image.astype(np.float32, copy=False))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def features(image: np.ndarray, breast: np.ndarray, oblique: bool) -> np.ndarray:
    """Brightness and detail, both free of the window's level and width; then the outline, place and view."""
    core = ndimage.minimum_filter(breast, 9)
    core = core if core.any() else breast
    detail = image - local_mean(image, breast, 13)
    low, middle, high = np.percentile(image[core], (5, 35, 98))
    layers = np.empty((6, *CANVAS), np.float32)
    layers[0] = np.clip(2 * (image - middle) / max(high - low, 1e-6), -3, 3)
    layers[1] = np.arcsinh(np.clip(detail / max(np.median(np.abs(detail[core])), 1e-6), -20, 20) / 2)
    layers[2] = 1
    layers[3], layers[4] = np.ogrid[-1 : 1 : CANVAS[0] * 1j, -1 : 1 : CANVAS[1] * 1j]
    layers[5] = 1 if oblique else -1
    return layers * breast


def local_mean(image: np.ndarray, breast: np.ndarray, width: int) -> np.ndarray:
    """Over the breast's own pixels, so that the air does not darken its edge."""
    total, weight = ndimage.uniform_filter(np.array([image * breast, breast], np.float32), (1, width, width))
    return total / np.maximum(weight, 1e-3)


def wire(x: Any, layer: Callable[[str, Any], Any], enlarge: Callable[[Any], Any]) -> Any:
    """The architecture, for arrays and tensors alike. "down" layers have stride 2; "out" has no ReLU."""
    skips = []
    for level in range(LEVELS):
        x = layer(f"down{level}", x)
        x = x + layer(f"refine{level}", x)
        skips.append(x)
    x = layer("bottom", x + layer("context", x.mean((-2, -1), keepdims=True)))
    for level in reversed(range(LEVELS - 1)):
        x = layer(f"up{level}", enlarge(layer(f"narrow{level}", x)) + skips[level])
    return layer("out", x)


def _layer(name: str, x: np.ndarray) -> np.ndarray:
    kernel, bias = _weights()[f"{name}.weight"], _weights()[f"{name}.bias"]
    size, stride = kernel.shape[-1], 2 if name.startswith("down") else 1
    padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2])
    windows = sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]
    result = np.tensordot(kernel, windows, ((1, 2, 3), (0, 3, 4))) + bias[:, None, None]
    return result if name == "out" else np.maximum(result, 0)


def _enlarge(x: np.ndarray) -> np.ndarray:
    return x.repeat(2, axis=1).repeat(2, axis=2)


@cache
def _weights() -> dict[str, np.ndarray]:
    return {name: array.astype(np.float32) for name, array in load_file(WEIGHTS).items()}
