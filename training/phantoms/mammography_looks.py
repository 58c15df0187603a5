"""What imaginary mammography units make of a breast's shadow.

None of this shares code or formulas with flavorization, so these looks can test whether it generalises.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from training.phantoms.mammography_tissue import Shadow

RAW = "raw"
RAW_BITS, PROCESSED_BITS = 14, 12


@dataclass(frozen=True, kw_only=True)
class Look:
    equalisation: float  # how much of the fall-off at the skin is made good
    sharpening: float
    sharpening_mm: float
    window: tuple[float, float]  # black and white, in attenuation over that of compressed fat
    gamma: float
    monochrome1: bool = False


LOOKS = {
    "soft": Look(equalisation=0.85, sharpening=0.2, sharpening_mm=10, window=(-0.8, 1.1), gamma=1.2),
    "crisp": Look(equalisation=0.95, sharpening=0.9, sharpening_mm=6, window=(-0.55, 1.05), gamma=1.0),
    "dark": Look(
        equalisation=0.75, sharpening=0.5, sharpening_mm=18, window=(-1.1, 1), gamma=1.8, monochrome1=True
    ),
}


def stored_pixels(
    shadow: Shadow, look: str, marker: np.ndarray, spacing_mm: float, rng: np.random.Generator
) -> np.ndarray:
    """The stored values of a raw view, or of one in a look. `marker` is a mask of lead letters."""
    noise = 0.001 / spacing_mm * rng.standard_normal(shadow.fat.shape, dtype=np.float32)
    if look == RAW:
        exposure = rng.uniform(0.6, 0.85) * np.exp(noise - shadow.fat - shadow.structure - 4 * marker)
        return _quantised(exposure, RAW_BITS)
    shown = np.maximum(_processed(shadow, noise, LOOKS[look], spacing_mm), marker)
    return _quantised(1 - shown if LOOKS[look].monochrome1 else shown, PROCESSED_BITS)


@cache
def lead_marker(text: str, shape: tuple[int, int], spacing_mm: float, mirrored: bool) -> np.ndarray:
    """A mask of letters in the top corner away from the chest wall, legible once the view is mirrored."""
    picture = Image.new("L", shape[::-1])
    margin = 10 / spacing_mm
    corner, anchor = ((margin, margin), "lt") if mirrored else ((shape[1] - margin, margin), "rt")
    font = ImageFont.load_default(size=15 / spacing_mm)
    ImageDraw.Draw(picture).text(corner, text, fill=255, font=font, anchor=anchor)
    return np.asarray(picture)[:, :: -1 if mirrored else 1] > 80


def _processed(shadow: Shadow, noise: np.ndarray, look: Look, spacing_mm: float) -> np.ndarray:
    structure = shadow.structure + noise
    surround = ndimage.uniform_filter(structure, 2 * round(look.sharpening_mm / spacing_mm / 2) + 1)
    fall_off = (1 - look.equalisation) * (shadow.fat - shadow.fat.max())
    level = structure + look.sharpening * (structure - surround) + fall_off
    black, white = look.window
    shown = np.clip((level - black) / (white - black), 0, 1) ** look.gamma
    return np.where(shadow.fat > 0, 0.04 + 0.96 * shown, 0)


def _quantised(fraction: np.ndarray, bits: int) -> np.ndarray:
    return np.rint(fraction.clip(0, 1) * (2**bits - 1)).astype(np.uint16)
