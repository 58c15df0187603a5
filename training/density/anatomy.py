"""Simulated breasts whose tissues are known, drawn straight onto the network's canvas.

Values are line integrals of attenuation in excess of fat's: 1 is a breast of pure gland.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.special import expit

from engine.mammography.tissue_network import CANVAS, resize

DENSE_SHARE = 0.13  # tissue counts as dense where gland makes up this much of the breast's thickness
GLAND_LAYERS = 3
SOLID_SHARE = 0.14
_TILE = 512
DOWN, OUT = np.meshgrid(*((np.arange(size, dtype=np.float32) + 0.5) / size for size in CANVAS), indexing="ij")


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    image: np.ndarray  # as if the breast were equally thick everywhere
    breast: np.ndarray
    depth: np.ndarray  # pixels from the skin
    oblique: bool
    tissues: np.ndarray  # (3, rows, columns) shares of fat, dense tissue and muscle


def simulate(rng: Generator) -> Sample:
    oblique = rng.random() < 0.6
    nipple = rng.uniform(0.48, 0.78) if oblique else rng.uniform(0.38, 0.62)
    breast, body_end = _outline(rng, oblique, nipple)
    depth = ndimage.distance_transform_edt(breast).astype(np.float32)
    under_muscle = _muscle_depth(rng, oblique, breast[0].mean())
    grain = _Grain(rng, nipple, oblique)

    draw_gland = _solid_gland if rng.random() < SOLID_SHARE else _gland
    gland = draw_gland(rng, grain, depth, under_muscle, body_end)
    muscle = _muscle(rng, under_muscle)
    strands = _strands(rng, grain, gland) * (1 - rng.uniform(0, 0.6) * (under_muscle > 0))
    image = gland + muscle + strands + _skin(rng, depth, nipple) + _clutter(rng, oblique, body_end)

    is_muscle = expit(under_muscle * 150)
    dense = expit((ndimage.gaussian_filter(gland, 2.6) - DENSE_SHARE) / 0.025) * (1 - is_muscle)
    tissues = np.array([1 - dense - is_muscle, dense, is_muscle], np.float16)
    return Sample(
        image=image.astype(np.float32), breast=breast, depth=depth, oblique=oblique, tissues=tissues
    )


class _Grain:
    """Samples textures along the lines on which ducts and ligaments run to the nipple."""

    def __init__(self, rng: Generator, nipple: float, oblique: bool) -> None:
        self.rng, self.nipple, self.oblique = rng, nipple, oblique
        self.off_axis = DOWN - nipple + (rng.uniform(0, 0.25) if oblique else 0) * (1 - OUT)
        fan, size = rng.uniform(0.15, 0.9), rng.uniform(0.65, 1.25)
        self.across = self.off_axis / np.sqrt(fan + (1 - OUT)) * 380 * size + 5 * clouds(rng, 7)
        self.along = np.hypot(1.05 - OUT, self.off_axis) * 230 * size + 5 * clouds(rng, 7)

    def sample(self, texture: np.ndarray, fineness: float, stretch: float) -> np.ndarray:
        turn = self.rng.normal(0, 0.45)
        across, along = self.across + turn * self.along, self.along - turn * self.across
        return _look_up(self.rng, texture, across * fineness, along * fineness / stretch)


def _outline(rng: Generator, oblique: bool, nipple: float) -> tuple[np.ndarray, float]:
    """The mask, and how far down the breast ends and the belly's fold begins."""
    has_fold = oblique and rng.random() < 0.5
    end = rng.uniform(max(nipple + 0.15, 0.74), 1) if has_fold else rng.uniform(1, 1.04)
    down = DOWN - (rng.uniform(0, 0.12) if oblique else rng.normal(0, 0.02)) * (OUT - 0.3)

    def dome(share: np.ndarray) -> np.ndarray:
        return (1 - share.clip(0, 1) ** rng.uniform(1.6, 2.8)) ** rng.uniform(0.4, 0.9)

    reach = dome((down - nipple) / (end - nipple))
    if oblique:
        rise, armpit = (1 - down / nipple).clip(0, 1), rng.uniform(0.3, 0.8)
        slope = np.cos(np.minimum(rise * rng.uniform(0.7, 1.4), 0.999) * np.pi / 2) ** rng.uniform(1, 2)
        upper = armpit + (1 - armpit) * slope
    else:
        upper = dome((nipple - down) / (nipple + rng.uniform(0, 0.06)))
    reach = np.where(down < nipple, upper, reach)
    fold = has_fold * (rng.uniform(0.03, 0.15) + rng.uniform(0, 1) * (DOWN - end).clip(0))
    bump = rng.uniform(0, 0.08) * (rng.random() < 0.5)
    reach = (1 - bump) * reach + bump * np.exp(-(((down - nipple) / 0.025) ** 4))
    return np.maximum(reach + 0.012 * clouds(rng, 6), fold) > OUT, end


def _muscle_depth(rng: Generator, oblique: bool, armpit: float) -> np.ndarray:
    """How far each pixel lies inside the pectoral muscle's front edge; negative outside."""
    if oblique:
        share = DOWN / rng.uniform(0.25, 0.9)
        width = armpit * rng.uniform(0.45, 0.97)
        edge = width * (1 - share + rng.uniform(-0.12, 0.25) * np.sin(np.pi * share.clip(0, 1)))
    elif rng.random() < 0.35:
        edge = rng.uniform(0.03, 0.17) * (1 - ((DOWN - rng.uniform(0.4, 0.6)) / rng.uniform(0.15, 0.4)) ** 2)
    else:
        edge = np.full(CANVAS, -1, np.float32)
    return edge - OUT + 0.006 * clouds(rng, 8)


def _muscle(rng: Generator, inside: np.ndarray) -> np.ndarray:
    step = rng.uniform(0.05, 0.45) * expit(inside / rng.uniform(0.003, 0.018))
    step -= rng.uniform(-0.03, 0.12) * np.exp(-(((inside + 0.02) / 0.025) ** 2))  # the fat in front of it
    belly = 0.7 * rng.random() ** 1.5 * np.tanh(inside.clip(0) / rng.uniform(0.08, 0.4))
    fibres = _look_up(rng, _cloud_tile(0), inside * 300, DOWN * 30)
    fading = 1 - rng.uniform(0, 0.8) * (DOWN / DOWN[inside > 0].max(initial=0.1)).clip(0, 1) ** 2
    return (step + belly) * fading * (1 + rng.uniform(0.01, 0.15) * fibres)


def _gland(
    rng: Generator, grain: _Grain, depth: np.ndarray, under_muscle: np.ndarray, end: float
) -> np.ndarray:
    """Layers of parenchyma, each eaten into by fat, between the fat under the skin and that behind."""
    extent = rng.uniform(0, 1) ** 0.85
    centre_out = rng.uniform(0.7, 0.9) - extent * rng.uniform(0.15, 0.45)
    off_axis = grain.off_axis + rng.normal(0.05, 0.13 - 0.08 * extent) * (1.2 - OUT)
    crescent = 0 if grain.oblique else rng.uniform(0, 2.5) * off_axis**2
    height, length = (
        (0.1 + 0.36 * extent) * rng.uniform(0.75, 1.35),
        (0.16 + 0.5 * extent) * rng.uniform(0.75, 1.3),
    )
    affinity = 1 - np.hypot(off_axis / height, (OUT + crescent - centre_out) / length)
    affinity = np.minimum(affinity + rng.uniform(0.05, 0.3) * clouds(rng, 10), rng.uniform(0.3, 0.9))
    margin = rng.uniform(2, 14 - 8 * extent) * (0.3 + 4 * np.abs(DOWN - grain.nipple)).clip(0, 1.3)
    affinity -= np.exp(-depth / margin) * 1.3 + expit((DOWN - end + 0.03) * 60) * 3
    affinity -= expit((under_muscle + rng.uniform(0, 0.12)) * 25) * rng.uniform(0.5, 1.5)
    affinity -= grain.oblique * expit((0.17 - DOWN) * 25)  # the armpit holds little gland

    raggedness, fineness = rng.uniform(0.15, 0.85), rng.uniform(0.45, 1.35)
    stretch, softness = rng.uniform(0.9, 2.4), rng.uniform(0.06, 0.28)
    tile, wisps = _cloud_tile(int(rng.integers(2))), rng.uniform(0.2, 0.9)
    gland = np.zeros(CANVAS, np.float32)
    for _ in range(GLAND_LAYERS):
        lobes = grain.sample(tile, fineness, stretch) + wisps * grain.sample(
            _strand_tile(1), 0.7 * fineness, stretch
        )
        gland += expit((affinity - rng.uniform(0, 0.45) + raggedness * lobes * 0.7) / softness)
    gland *= rng.uniform(0.2 + 0.1 * extent, 0.6 + 0.35 * extent) / GLAND_LAYERS
    return gland * _spared(rng, grain, affinity)


def _solid_gland(
    rng: Generator, grain: _Grain, depth: np.ndarray, under_muscle: np.ndarray, end: float
) -> np.ndarray:
    """One plate that fills most of the breast. It is as even as fat, and shows only by the fat around it."""
    spread = np.hypot(2 * grain.off_axis, OUT - rng.uniform(0.45, 0.7))
    affinity = rng.uniform(0.55, 1.05) - spread + rng.uniform(0.04, 0.16) * clouds(rng, 12)
    affinity -= np.exp(-depth / rng.uniform(2.5, 9)) + expit((DOWN - end + 0.03) * 60) * 3
    affinity -= rng.uniform(0, 1) * expit((under_muscle + 0.04) * 40) + 2 * expit(under_muscle * 100)
    affinity -= grain.oblique * expit((rng.uniform(0.1, 0.35) - DOWN) * 25)
    fineness, stretch = rng.uniform(0.7, 1.6), rng.uniform(1, 2.5)
    nodules = grain.sample(_cloud_tile(0), fineness, stretch).clip(rng.uniform(-2, 0))
    plate = expit(affinity / rng.uniform(0.03, 0.1)) * rng.uniform(0.3, 0.75)
    return plate + rng.uniform(0.05, 0.25) * nodules * np.maximum(
        plate, rng.uniform(0, 0.3) * (under_muscle < 0)
    )


def _spared(rng: Generator, grain: _Grain, affinity: np.ndarray) -> np.ndarray:
    """The share of gland that fat has not replaced: all, a mesh around lobules, islands, or next to none."""
    stretch = rng.uniform(1, 2.2)
    islands = grain.sample(_cloud_tile(1), rng.uniform(0.35, 1.1), stretch)
    mesh = grain.sample(_strand_tile(1), rng.uniform(0.5, 1), stretch)
    pattern = islands + rng.uniform(0.1, 0.7) * mesh + rng.uniform(0, 2) * (affinity - 0.3)
    involution = rng.uniform(-2.5, 2.2)
    remnant = rng.uniform(0.03, 0.35) * expit(2 - 2 * involution)
    return remnant + (1 - remnant) * expit((pattern - involution) / rng.uniform(0.3, 0.7))


def _strands(rng: Generator, grain: _Grain, gland: np.ndarray) -> np.ndarray:
    """Cooper's ligaments, ducts and vessels, which are bright but are not dense tissue."""
    fineness = rng.uniform(0.7, 1.5)
    fine = sum(grain.sample(_strand_tile(0), fineness, rng.uniform(1, 3.5)) for _ in range(3))
    coarse = sum(grain.sample(_strand_tile(1), fineness * 0.8, rng.uniform(1, 3)) for _ in range(2))
    vessels = grain.sample(_strand_tile(2), fineness, rng.uniform(1, 2.5))
    forward = 0.6 + rng.uniform(0, 1.2) * OUT**2 + rng.uniform(0, 4) * np.minimum(gland, 0.15)
    threads = rng.uniform(0.006, 0.015) * fine + rng.uniform(0.006, 0.02) * coarse
    mottle = sum(rng.uniform(0.008, 0.02) * grain.sample(_cloud_tile(1), size, 1.5) for size in (1, 3))
    return forward * threads + rng.uniform(0.002, 0.011) * vessels + mottle


def _skin(rng: Generator, depth: np.ndarray, nipple: float) -> np.ndarray:
    areola = 1 + rng.uniform(0, 2.5) * np.exp(-(((DOWN - nipple) / rng.uniform(0.04, 0.15)) ** 2))
    uneven = np.exp(0.4 * clouds(rng, 6))
    return rng.uniform(-0.15, 0.35) * areola * uneven * np.exp(-((depth / rng.uniform(1.2, 3.5)) ** 2))


def _clutter(rng: Generator, oblique: bool, end: float) -> np.ndarray:
    """Uneven thickness, the chest wall, the belly, skin folds, lymph nodes, calcifications and markers."""
    image = rng.uniform(0, 0.025) * clouds(rng, 5)
    image += rng.uniform(-0.1, 0.25) * np.exp(-OUT / rng.uniform(0.02, 0.35))
    image += rng.uniform(-0.1, 0.4) * expit((DOWN - end + 0.04 - 0.2 * OUT) * 50)
    for _ in range(rng.poisson(0.9)):
        row = rng.uniform(-0.03, 0.18) if rng.random() < 0.6 else rng.uniform(min(end, 1) - 0.08, 1.03)
        offset = DOWN - row + rng.normal(0, 0.15) * OUT + rng.normal(0, 0.15) * OUT**2
        side = offset * (1 if row > 0.5 else -1)
        ridge = expit(side * 400) * np.exp(-np.abs(side) / rng.uniform(0.005, 0.08))
        image += rng.uniform(0.05, 0.6) * ridge * np.exp(-OUT / rng.uniform(0.2, 1))
    for _ in range(rng.poisson(1.2)):
        is_node = oblique and rng.random() < 0.5
        row, column = rng.uniform(0, (0.3, 0.4) if is_node else (1, 1))
        radius, strength = (rng.uniform(2, 6), 0.3) if is_node else (rng.uniform(0.7, 2.2), 1.2)
        distance = np.hypot((DOWN - row) * CANVAS[0], (OUT - column) * CANVAS[1])
        image += strength * rng.uniform(0.3, 1) * expit(2 * (radius - distance))
    return image


def clouds(rng: Generator, cells: int) -> np.ndarray:
    """A smooth random field of about unit variance, with this many ups and downs from top to bottom."""
    coarse = ndimage.gaussian_filter(
        rng.standard_normal((3 * cells, 2 * cells), np.float32), 1.5, mode="wrap"
    )
    return resize(5.3 * coarse, CANVAS)


def _look_up(rng: Generator, tile: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    top, left = rng.integers(_TILE, size=2).tolist()
    rows, columns = (rows + top).astype(np.int32) & _TILE - 1, (columns + left).astype(np.int32) & _TILE - 1
    return tile.take(rows * _TILE + columns)


@cache
def _cloud_tile(kind: int) -> np.ndarray:
    """Periodic noise with a power-law spectrum, as breast tissue has: smooth (0) or rough (1)."""
    knee, exponent = ((0.016, 3.6), (0.025, 3))[kind]
    return _power_law_noise(np.random.default_rng(kind), knee, exponent)


@cache
def _strand_tile(kind: int) -> np.ndarray:
    """Broken curved lines, from fine and many (0) to long and few (2)."""
    knee, width = ((0.035, 0.9), (0.02, 1.3), (0.006, 1.3))[kind]
    rng = np.random.default_rng([1, kind])
    field = _power_law_noise(rng, knee, 8)
    distance = field / np.hypot(*np.gradient(field))
    lines = np.exp(-((distance / width) ** 2)) * (_power_law_noise(rng, knee, 6) + 0.4).clip(0)
    lines = ndimage.gaussian_filter(lines, 0.7, mode="wrap")
    return (lines - lines.mean()) / lines.std()


def _power_law_noise(rng: Generator, knee: float, exponent: float) -> np.ndarray:
    frequency = np.hypot(np.fft.fftfreq(_TILE)[:, None], np.fft.rfftfreq(_TILE))
    gain = (1 + (frequency / knee) ** 2) ** (-exponent / 4) * np.exp(-((frequency / 0.25) ** 2))
    noise = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((_TILE, _TILE))) * gain)
    return ((noise - noise.mean()) / noise.std()).astype(np.float32)
