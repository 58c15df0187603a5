"""What stored values mean: brightness as a viewer shows it, or exposure at the detector.

Each meaning is a table over all stored values, which is far cheaper than arithmetic on every pixel.
"""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from scipy.special import expit

from engine.mammography.headers import items
from engine.study import numbers, text, values

LOG_DECADES = 4  # the range of exposure that logarithmic raw values are taken to span; no header gives it


@dataclass(frozen=True, eq=False)
class Tones:
    table: np.ndarray  # float32, indexed by stored value; negative values count from the end

    def __call__(self, stored: np.ndarray) -> np.ndarray:
        return self.table[stored]


def brightness(header: Dataset, stored: np.ndarray) -> Tones:
    """0 (black, and padding) to 1 (white): by the first VOI LUT, else the first window, else the range."""
    levels = _levels(stored)
    rescaled = _rescaled(header, levels)
    shown = _looked_up(header, "VOILUTSequence", rescaled)
    if shown is None:
        shown = _windowed(header, rescaled)
    if shown is None:
        low, high = np.sort(_rescaled(header, _stored_range(header)))
        shown = np.clip((rescaled - low) / (high - low), 0, 1)
    # PresentationLUTShape only restates this, and is often wrong.
    if _is_inverted(header):
        shown = 1 - shown
    return Tones(np.where(_is_padding(header, levels), 0, shown).astype(np.float32))


def exposure(header: Dataset, stored: np.ndarray) -> Tones:
    """Positive and in proportion to the X-rays that reached the detector. Padding reads as open air."""
    levels = _levels(stored)
    low, high = _stored_range(header)
    sign = numbers(header, "PixelIntensityRelationshipSign")
    rising = sign[0] > 0 if sign else _is_inverted(header)
    signal = np.clip(levels - low if rising else high - levels, 0, high - low)
    if text(header, "PixelIntensityRelationship") == "LOG":
        signal = 10 ** (LOG_DECADES * signal / (high - low))
    signal = np.maximum(signal, 1)
    padding = _is_padding(header, levels)
    if padding.any():
        signal[padding] = np.where(padding, 1, signal)[stored].max()
    return Tones(signal.astype(np.float32))


def _levels(stored: np.ndarray) -> np.ndarray:
    """Every value of the array's type, in the order of a table."""
    return np.arange(256**stored.itemsize).astype(stored.dtype).astype(float)


def _stored_range(header: Dataset) -> np.ndarray:
    count = 2 ** numbers(header, "BitsStored")[0]
    return np.array([0, count - 1]) - (count / 2 if numbers(header, "PixelRepresentation") == (1,) else 0)


def _is_inverted(header: Dataset) -> bool:
    return text(header, "PhotometricInterpretation") == "MONOCHROME1"


def _is_padding(header: Dataset, levels: np.ndarray) -> np.ndarray:
    limits = numbers(header, "PixelPaddingValue") + numbers(header, "PixelPaddingRangeLimit")
    return (levels >= min(limits, default=np.inf)) & (levels <= max(limits, default=-np.inf))


def _rescaled(header: Dataset, levels: np.ndarray) -> np.ndarray:
    mapped = _looked_up(header, "ModalityLUTSequence", levels, to_fraction=False)
    if mapped is not None:
        return mapped
    slope = next(iter(numbers(header, "RescaleSlope")), 1) or 1
    return levels * slope + next(iter(numbers(header, "RescaleIntercept")), 0)


def _windowed(header: Dataset, levels: np.ndarray) -> np.ndarray | None:
    """PS3.3 C.11.2.1.2 and C.11.2.1.3."""
    centres, widths = numbers(header, "WindowCenter"), numbers(header, "WindowWidth")
    if not centres or not widths or widths[0] <= 1:
        return None
    centre, width, function = centres[0], widths[0], text(header, "VOILUTFunction").upper()
    if function == "SIGMOID":
        return expit(4 * (levels - centre) / width)
    if function != "LINEAR_EXACT":
        centre, width = centre - 0.5, width - 1
    return np.clip((levels - centre) / width + 0.5, 0, 1)


def _looked_up(
    header: Dataset, keyword: str, levels: np.ndarray, to_fraction: bool = True
) -> np.ndarray | None:
    """Through the sequence's first LUT, if it has a sound one (PS3.3 C.11.2.1.1)."""
    item = next(items(header, keyword), Dataset())
    descriptor, data = numbers(item, "LUTDescriptor"), values(item, "LUTData")
    if len(descriptor) != 3 or not data:
        return None
    count, first, bits = int(descriptor[0]) % 2**16 or 2**16, descriptor[1], descriptor[2]
    entries = np.array(data)
    if isinstance(data[0], bytes):
        word = ">u2" if header.original_encoding[1] is False else "<u2"
        entries = np.frombuffer(data[0], word if len(data[0]) == 2 * count else np.uint8)
    if len(entries) != count or entries.min() == entries.max():
        return None
    mapped = np.interp(levels, first + np.arange(count), entries)
    return mapped / max(2**bits - 1, entries.max()) if to_fraction else mapped
