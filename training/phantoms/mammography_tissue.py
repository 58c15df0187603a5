"""A compressed phantom breast as X-rays see it, upright with the chest wall at the left edge."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from engine.mammography.findings import Projection

FIELD_MM = (300, 236)
PATTERN_MM = 2.0  # tissue is drawn on this grid, so a woman is the same at every pixel spacing
FINE_MM = 0.5
FAT_PER_MM = 0.045  # linear attenuation near 20 keV
GLAND, MUSCLE, PATTERN, FINE = 0.55, 0.6, 0.085, 0.025  # what each adds to the line integral


@dataclass(frozen=True, kw_only=True)
class Breast:
    density: float  # the share of the breast's area that is fibroglandular
    texture: float  # 0 for strands that run to the nipple, 1 for nodules of the same mean and variance
    depth_mm: float  # from chest wall to nipple
    half_height_mm: float
    thickness_mm: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Shadow:
    """Line integrals of attenuation, in two parts."""

    fat: np.ndarray  # of a breast of this shape that is all fat; 0 in air
    structure: np.ndarray  # what gland, muscle and texture add


def project(breast: Breast, projection: Projection, spacing_mm: float, rng: np.random.Generator) -> Shadow:
    """One view of the breast over the whole detector."""
    centre_mm = rng.uniform(140, 160)
    inside_mm, muscle = _outline(breast, projection, centre_mm, PATTERN_MM)
    gland = _gland(breast, centre_mm, inside_mm, muscle, rng)
    tissue = (GLAND * gland + PATTERN * _pattern(breast.texture, centre_mm, rng)) * (1 - muscle)

    inside_mm, muscle = _outline(breast, projection, centre_mm, spacing_mm)
    structure = _resized(tissue, inside_mm.shape) + MUSCLE * muscle
    if spacing_mm < PATTERN_MM / 2:
        structure += FINE * _resized(_noise(rng, 0.6, 1.2, FINE_MM), inside_mm.shape)
    # Outside the paddle's contact the breast rounds off like a half circle.
    fullness = np.sqrt(1 - (1 - np.clip(inside_mm / (0.4 * breast.thickness_mm), 0, 1)) ** 2)
    return Shadow(fat=FAT_PER_MM * breast.thickness_mm * fullness, structure=structure * fullness)


def _outline(
    breast: Breast, projection: Projection, centre_mm: float, spacing_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Roughly each pixel's distance inside the skin, and its share of pectoral muscle."""
    down, across = _grid(spacing_mm)
    height = (down - centre_mm) / breast.half_height_mm
    inside_mm = (1 - np.hypot(height, across / breast.depth_mm)) * breast.depth_mm
    if projection is Projection.CC:
        return inside_mm, np.zeros_like(inside_mm)
    inside_muscle_mm = 0.55 * breast.depth_mm * (1 - down / (centre_mm + 25)) - across
    axilla_mm = np.minimum(inside_muscle_mm + 16, centre_mm + 40 - down)
    return 8 * np.logaddexp(inside_mm / 8, axilla_mm / 8), np.clip(inside_muscle_mm / 5, 0, 1)


def _gland(
    breast: Breast, centre_mm: float, inside_mm: np.ndarray, muscle: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fibroglandular tissue from 0 to 1, spreading in patches from behind the nipple."""
    down, across = _grid(PATTERN_MM)
    spread = np.hypot((down - centre_mm) / breast.half_height_mm, across / breast.depth_mm - 0.55)
    affinity = 0.13 * _noise(rng, 5, 8) + 0.05 * _noise(rng, 2, 3) - spread - np.exp(-inside_mm.clip(0) / 7)
    level = np.quantile(affinity[(inside_mm > 0) & (muscle == 0)], 1 - breast.density)
    return 0.5 + 0.5 * np.tanh((affinity - level) / 0.09)


def _pattern(texture: float, centre_mm: float, rng: np.random.Generator) -> np.ndarray:
    """The planted signal, of mean 0 and variance 1 whatever the texture."""
    down, across = _grid(PATTERN_MM)
    strands = _noise(rng, 1.2, 14)
    fanned_mm = centre_mm + (down - centre_mm) * (1 + across / 400)
    rows = np.rint(fanned_mm / PATTERN_MM).astype(int) % len(strands)
    nodules = _standard(np.maximum(_noise(rng, 1.8, 1.8), 0))
    return (1 - texture) ** 0.5 * np.take_along_axis(strands, rows, axis=0) + texture**0.5 * nodules


def _noise(
    rng: np.random.Generator, down_mm: float, across_mm: float, spacing_mm: float = PATTERN_MM
) -> np.ndarray:
    white = rng.standard_normal(_shape(spacing_mm), dtype=np.float32)
    return _standard(ndimage.gaussian_filter(white, (down_mm / spacing_mm, across_mm / spacing_mm)))


def _standard(field: np.ndarray) -> np.ndarray:
    return (field - field.mean()) / field.std()


def _shape(spacing_mm: float) -> tuple[int, int]:
    return round(FIELD_MM[0] / spacing_mm), round(FIELD_MM[1] / spacing_mm)


def _grid(spacing_mm: float) -> tuple[np.ndarray, np.ndarray]:
    down, across = ((np.arange(size, dtype=np.float32) + 0.5) * spacing_mm for size in _shape(spacing_mm))
    return down[:, None], across[None, :]


def _resized(field: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    picture = Image.fromarray(field.astype(np.float32))
    return np.array(picture.resize((shape[1], shape[0]), Image.Resampling.BICUBIC))
