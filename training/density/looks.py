"""The many ways in which film and digital units show one breast."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from engine.mammography.tissue_network import CANVAS, local_mean
from training.density.anatomy import DOWN, OUT, Sample, clouds

FILM_SHARE = 0.27
RAISED_RIM_SHARE = 0.25


def show(sample: Sample, rng: Generator) -> np.ndarray:
    """The sample in a look drawn at random, on no particular scale."""
    image = _film(sample, rng) if rng.random() < FILM_SHARE else _digital(sample, rng)
    image += rng.uniform(0, 1) * (local_mean(image, sample.breast, 3) - image) * (rng.random() < 0.6)
    noise = 0.08 * rng.random() ** 2 * image[sample.breast].std()
    return image + noise * rng.standard_normal(CANVAS, np.float32)


def _film(sample: Sample, rng: Generator) -> np.ndarray:
    """Nothing makes up for the thin edge, the breast thickens towards the chest, and both ends saturate."""
    fullness = _fullness(sample, rng.uniform(10, 50), rng)
    wedge = rng.uniform(0, 0.6) * (0.5 - OUT) + rng.normal(0, 0.15) * (0.5 - DOWN)
    level = sample.image * (0.3 + 0.7 * fullness) + rng.uniform(0.5, 1.8) * fullness + wedge
    level += rng.uniform(0, 0.04) * clouds(rng, 4)
    exposed_for = float(np.percentile(level[sample.breast], rng.uniform(35, 85)))
    return expit((level - exposed_for + rng.normal(0, 0.1)) * rng.uniform(1.5, 6))


def _digital(sample: Sample, rng: Generator) -> np.ndarray:
    """Faint and fine detail is raised at the cost of broad contrast, and the edge is mostly made good."""
    fading, compression = rng.uniform(0.58, 1.03), min(1, rng.uniform(0.75, 1.2))
    level, rest, gain = np.zeros(CANVAS, np.float32), sample.image, 1.0
    for width in (5, 15, 45):
        smooth = local_mean(rest, sample.breast, width)
        band = (rest - smooth) / 0.05
        level += gain * 0.05 * band * (np.abs(band) + 0.1) ** (compression - 1)
        rest, gain = smooth, gain * fading
    level += gain * rest
    thinning = gain * (0.9 * rng.random() ** 3 - 0.15 * rng.random())
    level += thinning * (_fullness(sample, rng.uniform(5, 35), rng) - 1)
    if rng.random() < RAISED_RIM_SHARE:  # as in our own flavor, the fat under the skin may be made up for too
        lack = level[sample.breast].mean() - local_mean(level, sample.breast, 15)
        level += lack.clip(0) * (1 - sample.depth / rng.uniform(10, 30)).clip(0)

    low, high = np.percentile(level[sample.breast], (3, 99.5)).tolist()
    level = (level - low) / (high - low)
    if rng.random() < 0.5:
        return expit((level - rng.uniform(0.1, 0.8)) * rng.uniform(1, 5))
    return (level + rng.uniform(-0.04, 0.4)).clip(0, rng.uniform(1.2, 2)) ** rng.uniform(0.7, 1.6)


def _fullness(sample: Sample, rim: float, rng: Generator) -> np.ndarray:
    """Thickness as a share of the compressed thickness. An oblique view is roundest above the nipple."""
    tilt = rng.uniform(0, 1.8) * sample.oblique
    share = sample.depth / rim * np.exp(tilt * (DOWN - 0.55) + 0.15 * clouds(rng, 3))
    return 0.5 * np.sqrt(1 - (1 - share.clip(0, 1)) ** 2) + 0.5 * np.tanh(1.3 * share)
