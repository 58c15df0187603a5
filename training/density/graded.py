"""Real breasts to learn from: CDD-CESM (Khaled et al., 2021; CC BY 4.0), which has grades but no masks."""

import csv
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage
from scipy.optimize import brentq
from scipy.special import expit, logit

from engine.mammography.outline import bounding_box, faces_left, find_outline
from engine.mammography.tissue_network import CANVAS, DENSE, MUSCLE, features, resize, to_canvas
from training.density.anatomy import DOWN, OUT, Sample, clouds
from training.density.split import is_held_out

# The dense share that a grade allows. The ranges overlap, as radiologists do.
SHARE_OF_GRADE = {"A": (0.01, 0.1), "B": (0.1, 0.36), "C": (0.28, 0.6), "D": (0.52, 0.85)}


def label_graded(folder: Path, predict: Callable[[np.ndarray], np.ndarray]) -> list[Sample]:
    """Model-labelled images of the women who are not held out: `predict`'s map, made to fit the grade."""
    with (folder / "labels.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if not is_held_out(f"cdd-{row['patient']}")]
    samples = []
    for row in rows:
        image, breast = _read(folder / "images" / f"{row['image']}.jpg")
        oblique = row["view"] == "MLO"
        chances = np.array([resize(each, CANVAS) for each in predict(features(image, breast, oblique))])
        tissues = fit_to_grade(chances, breast, SHARE_OF_GRADE[row["density"]])
        # Roughly the simulation's scale, on which a denser breast spans more.
        low, high = np.percentile(image[breast], (5, 98))
        image = (image - low) / (high - low) * (0.3 + 0.7 * tissues[DENSE][breast].mean())
        depth = ndimage.distance_transform_edt(breast).astype(np.float32)
        samples.append(Sample(image=image, breast=breast, depth=depth, oblique=oblique, tissues=tissues))
    return samples


def deform(sample: Sample, rng: Generator) -> Sample:
    """The same breast, positioned a little differently."""
    down = DOWN[::-1] if not sample.oblique and rng.random() < 0.5 else DOWN
    down = down + 0.02 * clouds(rng, 3) + rng.normal(0, 0.05) * OUT
    out = OUT + (rng.uniform(0.02, 0.1) + 0.015 * clouds(rng, 3)) * (1 - OUT)
    where = [(down * CANVAS[0] - 0.5).clip(0, CANVAS[0] - 1), (out * CANVAS[1] - 0.5).clip(0, CANVAS[1] - 1)]
    breast, image, depth, *tissues = (
        ndimage.map_coordinates(layer, where, np.float32, order=1)
        for layer in (sample.breast, sample.image * sample.breast, sample.depth, *sample.tissues)
    )
    image /= np.maximum(breast, 1e-3)
    return replace(
        sample, image=image, breast=breast > 0.5, depth=depth, tissues=np.array(tissues, np.float16)
    )


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    image = np.asarray(Image.open(path).convert("L"), np.float32)
    outline = find_outline(image)
    if outline is None:
        raise ValueError(f"{path} shows no breast.")
    box, step = bounding_box(outline.breast), -1 if faces_left(outline.breast) else 1
    return to_canvas(image[box][:, ::step], outline.breast[box][:, ::step])


def fit_to_grade(chances: np.ndarray, breast: np.ndarray, allowed: tuple[float, float]) -> np.ndarray:
    muscle = expit(2 * logit(chances[MUSCLE].clip(1e-4, 1 - 1e-4)))
    odds = logit((chances[DENSE] / (1 - chances[MUSCLE] + 1e-4)).clip(1e-4, 1 - 1e-4))

    def share(shift: float) -> float:
        return float(np.average(expit(odds + shift), weights=breast * (1 - muscle)))

    wanted = np.clip(share(0), *allowed)
    dense = expit(odds + brentq(lambda shift: share(shift) - wanted, -20, 20)) * (1 - muscle)
    return np.array([1 - dense - muscle, dense, muscle], np.float32)
