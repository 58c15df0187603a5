"""A woman's chest as a function of place and time: what a T1-weighted sequence would see at each point.

Coordinates are LPS millimetres with the breastbone's skin at the origin. Gland has a signal of about 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from engine.terms import Side

Point = tuple[float, float, float]
Points = Sequence[np.ndarray]  # x, y and z, which broadcast together

CHEST_HALF_WIDTH_MM, CHEST_HALF_DEPTH_MM = 175.0, 100.0
SKIN_MM, CHEST_FAT_MM, MUSCLE_MM = 2.0, 9.0, 13.0
BREAST_BASE_Y_MM = 16.0


@dataclass(frozen=True)
class Uptake:
    """A tissue's enhancement, as a fraction of its signal before contrast."""

    peak: float
    rise_s: float
    change_per_minute: float

    def gain(self, since_injection_s: float) -> float:
        if since_injection_s <= 0:
            return 1.0
        rise = 1 - float(np.exp(-since_injection_s / self.rise_s))
        return 1 + self.peak * rise * max(0.2, 1 + self.change_per_minute * since_injection_s / 60)


BLOOD = Uptake(3.2, 12, -0.07)
MALIGNANT = Uptake(2.0, 25, -0.08)
BENIGN = Uptake(1.1, 90, 0.06)
NIPPLE = Uptake(1.1, 60, 0.02)
SKIN = Uptake(0.4, 120, 0.02)
MUSCLE = Uptake(0.25, 120, 0.0)
LIVER = Uptake(1.0, 40, -0.03)


@dataclass(frozen=True)
class Lesion:
    """A malignant one is lobulated and washes out; a benign one is a smooth oval that keeps enhancing."""

    side: Side
    diameter_mm: float = 16.0  # in year 0
    malignant: bool = True
    growth_mm_per_year: float = 0.0
    place: Point | None = None  # leftward, forward and upward, as fractions of the breast's half-axes

    def diameter_in(self, year: float) -> float:
        return max(0.0, self.diameter_mm + self.growth_mm_per_year * year)


class Woman:
    """The anatomy that a seed stands for. It is the same in every year, but for her lesions' sizes."""

    def __init__(self, seed: int, lesions: Sequence[Lesion], year: float) -> None:
        rng = np.random.default_rng([seed, 0])
        self.half_axes_mm = rng.uniform((48, 78, 48), (56, 96, 56)).tolist()
        self.offset_mm = self.half_axes_mm[0] + rng.uniform(12, 18)
        self.density = rng.uniform(-0.3, 0.8)
        self.background = Uptake(rng.uniform(0.15, 0.55), 200, 0.03)
        self.waves = rng.normal(0, 0.16, (2, 5, 4)) * (1, 1, 1, 20)
        self.vessels = rng.uniform(0, 2 * np.pi, (2, 3, 2)).tolist()
        self.lesions = tuple(lesions)
        self.year = year
        drawn = [np.random.default_rng([seed, 1, number]) for number in range(len(lesions))]
        self.lobes = [rng.normal(0, 2.2, (3, 4)).tolist() for rng in drawn]
        self.centres_mm = [
            self._in_breast(lesion.side, lesion.place or rng.uniform((-0.4, 0.35, -0.4), (0.4, 0.6, 0.4)))
            for lesion, rng in zip(lesions, drawn, strict=True)
        ]

    def nipple_mm(self, side: Side) -> np.ndarray:
        return self._in_breast(side, (0, 1, 0))

    def breast_share(self, at: Points, side: Side) -> np.ndarray:
        """Where there is this breast's fat or gland, or the fat beside it."""
        outside_muscle = self._chest_depth(at) < CHEST_FAT_MM
        return outside_muscle & (self._depth(at) > SKIN_MM) & ((at[0] > 0) == (side is Side.LEFT))

    def gland_share(self, at: Points, blur_mm: float) -> np.ndarray:
        x, y, z = at
        pattern = [
            sum(np.sin(a * x + b * y + c * z + d) for a, b, c, d in waves) for waves in self.waves.tolist()
        ]
        texture = np.where(x > 0, *pattern) + 1.5 * self.density
        room = np.minimum(self._breast_depth(at) - 11, -self._chest_depth(at) - 2)
        return _step(np.minimum(room, 4 * texture), blur_mm)

    def lesion_share(self, at: Points, number: int, blur_mm: float) -> np.ndarray:
        lesion = self.lesions[number]
        radius = lesion.diameter_in(self.year) / 2
        x, y, z = (axis - float(centre) for axis, centre in zip(at, self.centres_mm[number], strict=True))
        if not radius:
            return np.zeros_like(x + y + z)
        if not lesion.malignant:
            return _step(radius - np.sqrt(1.4 * x * x + y * y + 1.2 * z * z), blur_mm)
        distance = np.sqrt(x * x + y * y + z * z) + 1e-6
        bumps = sum(np.sin((a * x + b * y + c * z) / distance + d) for a, b, c, d in self.lobes[number])
        return _step(radius * (1 + 0.08 * bumps) - distance, blur_mm)

    def signal(self, at: Points, since_injection_s: float, fat: float, blur_mm: float) -> np.ndarray:
        """Tissues are painted over each other, each with an edge as soft as a voxel."""
        x, y, z = at
        depth, chest_depth = self._depth(at), self._chest_depth(at)
        signal = np.zeros_like(depth)

        def paint(share: np.ndarray, before: float, uptake: Uptake | None = None) -> None:
            signal[...] += share * (before * (uptake.gain(since_injection_s) if uptake else 1) - signal)

        paint(_step(depth, blur_mm), 0.9, SKIN)
        paint(_step(depth - SKIN_MM, blur_mm), fat)
        paint(_step(chest_depth - CHEST_FAT_MM, blur_mm), 0.8, MUSCLE)
        paint(_step(chest_depth - CHEST_FAT_MM - MUSCLE_MM, blur_mm), 0.06)
        organs = chest_depth - CHEST_FAT_MM - MUSCLE_MM
        paint(_step(np.minimum(organs, _ellipsoid(at, (22, 58, -10), (48, 36, 45))), blur_mm), 0.7, BLOOD)
        paint(_step(np.minimum(organs, _ellipsoid(at, (-75, 80, -75), (65, 60, 50))), blur_mm), 0.9, LIVER)
        paint(self.gland_share(at, blur_mm), 1.0, self.background)
        paint(self._vessel_share(at, blur_mm) * (depth > SKIN_MM) * (chest_depth < CHEST_FAT_MM), 0.7, BLOOD)
        nipple = self.nipple_mm(Side.LEFT).tolist()
        paint(_step(_ellipsoid((np.abs(x), y, z), nipple, (5.5, 6, 5.5)), blur_mm), 1.0, NIPPLE)
        for number, lesion in enumerate(self.lesions):
            paint(self.lesion_share(at, number, blur_mm), 1.0, MALIGNANT if lesion.malignant else BENIGN)
        return signal

    def _in_breast(self, side: Side, place: Sequence[float] | np.ndarray) -> np.ndarray:
        base = (self.offset_mm if side is Side.LEFT else -self.offset_mm, BREAST_BASE_Y_MM, 0.0)
        return base + np.multiply(place, self.half_axes_mm) * (1, -1, 1)

    def _depth(self, at: Points) -> np.ndarray:
        return np.maximum(self._chest_depth(at), self._breast_depth(at))

    def _chest_depth(self, at: Points) -> np.ndarray:
        across, back = at[0] / CHEST_HALF_WIDTH_MM, at[1] / CHEST_HALF_DEPTH_MM - 1
        return CHEST_HALF_DEPTH_MM * (1 - np.sqrt(across * across + back * back))

    def _breast_depth(self, at: Points) -> np.ndarray:
        return _ellipsoid(
            (np.abs(at[0]), at[1], at[2]), (self.offset_mm, BREAST_BASE_Y_MM, 0), self.half_axes_mm
        )

    def _vessel_share(self, at: Points, blur_mm: float) -> np.ndarray:
        """Vessels 2.4 mm wide wind forward from the chest wall and close in on the nipple."""
        x, y, z = at
        width, length, height = self.half_axes_mm
        forward = np.clip((BREAST_BASE_Y_MM - y) / length, 0, 1)
        reach = 0.75 * np.sqrt(1 - forward * forward)
        nearest = np.full(1, np.inf, np.float32)
        for offset, vessels in zip((self.offset_mm, -self.offset_mm), self.vessels, strict=True):
            for start, wind in vessels:
                angle = start + 0.25 * np.sin(7 * forward + wind)
                across, up = x - offset - width * reach * np.cos(angle), z - height * reach * np.sin(angle)
                nearest = np.minimum(nearest, across * across + up * up)
        spread = 1.2**2 + 0.35 * blur_mm**2  # a voxel spreads a vessel's signal and keeps its sum
        return np.where(forward < 0.85, np.minimum(1, 1.5 * 1.2**2 / spread * np.exp(-nearest / spread)), 0)


def _ellipsoid(at: Points, centre: Sequence[float], half_axes: Sequence[float]) -> np.ndarray:
    """Roughly the depth below an ellipsoid's surface; negative outside."""
    scaled = [(axis - c) / h for axis, c, h in zip(at, centre, half_axes, strict=True)]
    radius = np.sqrt(sum(s * s for s in scaled)) + 1e-6
    slope = np.sqrt(sum((s / h) ** 2 for s, h in zip(scaled, half_axes, strict=True))) + 1e-8
    return np.asarray((1 - radius) * radius / slope)


def _step(depth_mm: np.ndarray, blur_mm: float) -> np.ndarray:
    return np.clip(0.5 + depth_mm / blur_mm, 0, 1)
