"""Grey pictures of the breast, with a finding outlined."""

import numpy as np
from PIL import Image

from engine.reports.colours import BLACK, FINDING

_WHITE = 205  # tissue stays darker than an outline, also in greyscale
_GREYS = 254
_PALETTE = [round(level * _WHITE / (_GREYS - 1)) for level in range(_GREYS) for _ in "RGB"] + [
    *BLACK,
    *FINDING,
]


def grey(values: np.ndarray, white: float, size: tuple[int, int]) -> Image.Image:
    """Values from 0 to `white`, as a palette image of (width, height) pixels."""
    levels = np.clip(values * np.float32((_GREYS - 1) / white if white > 0 else 0), 0, _GREYS - 1).astype(
        np.uint8
    )
    image = Image.fromarray(levels).resize(size, Image.Resampling.BILINEAR)
    image.putpalette(_PALETTE)
    return image


def outline(image: Image.Image, mask: np.ndarray) -> None:
    """Stretch the mask over a picture from `grey`, and draw its edge: bright, with a dark line inside."""
    smooth = Image.fromarray(mask).convert("L").resize(image.size, Image.Resampling.BILINEAR)
    inside = np.asarray(smooth) > 127
    image.paste(_GREYS, mask=Image.fromarray(inside & _grown(~inside)))
    image.paste(_GREYS + 1, mask=Image.fromarray(_grown(_grown(inside)) & ~inside))


def _grown(mask: np.ndarray) -> np.ndarray:
    wide = np.pad(mask, 1)
    return mask | wide[2:, 1:-1] | wide[:-2, 1:-1] | wide[1:-1, 2:] | wide[1:-1, :-2]
