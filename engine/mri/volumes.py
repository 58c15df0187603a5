"""A phase's pixels as one volume."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from engine.decoding import UNDECODABLE, decode
from engine.errors import Reason, Refusal
from engine.mri.phases import Phase

_PHASES_KEPT = 8


def phase_reader() -> Callable[[Phase], np.ndarray]:
    """Reads float32 volumes in rescaled units. Keeps the last few, and decodes a multi-frame object once."""
    stored = lru_cache(maxsize=1)(decode)

    @lru_cache(maxsize=_PHASES_KEPT)
    def read(phase: Phase) -> np.ndarray:
        shape = phase.images[0].matrix.shape
        volume = np.empty((len(phase.images), *shape), np.float32)
        for plane, image in zip(volume, phase.images, strict=True):
            pixels, number = stored(image.frame.instance), image.frame.number or 1
            frames = pixels[None] if pixels.ndim == 2 else pixels
            if frames.shape[1:] != shape or number > len(frames):
                raise Refusal(Reason.UNREADABLE, UNDECODABLE)
            plane[...] = frames[number - 1]
            if image.rescale != (1, 0):
                plane *= image.rescale[0]
                plane += image.rescale[1]
        return volume

    return read
