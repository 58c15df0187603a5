"""Pectoral muscle and dense tissue, from the network's coarse chances to masks on the working grid."""

import numpy as np
from scipy import ndimage
from scipy.special import expit

from engine.mammography.findings import Projection, View
from engine.mammography.tissue_network import DENSE, MUSCLE, chances, local_mean, resize

MAX_MUSCLE_DEPTH = 0.85  # of the way to the nipple
FILM_GAMMA = 1.5


def segment(view: View) -> tuple[np.ndarray, np.ndarray]:
    """The pectoral and dense masks."""
    breast = view.breast
    image = view.image if view.raw is None else view.image + _as_on_film(view.raw, breast)
    found = chances(image, breast, view.projection is Projection.MLO)
    pectoral = breast & _muscle(found[MUSCLE] * resize(breast, found.shape[1:]), breast.shape)
    return pectoral, _dense(resize(found[DENSE], breast.shape), image, breast & ~pectoral)


def _as_on_film(raw: np.ndarray, breast: np.ndarray) -> np.ndarray:
    """A flavor alone raises the fat under the skin to the mean, and then a very dense breast looks fatty."""
    return expit(FILM_GAMMA * np.log(np.median(raw[breast]) / raw))


def _muscle(chance: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """In every row the muscle runs from the chest wall to one smooth edge."""
    depths = ndimage.gaussian_filter1d(np.clip((chance - 0.3) / 0.4, 0, 1).mean(axis=1), 2)
    edge = resize(depths[:, None], (shape[0], 1)).clip(0, MAX_MUSCLE_DEPTH)
    return (np.arange(shape[1]) + 0.5) / shape[1] < edge


def _dense(chance: np.ndarray, image: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """As many pixels as the chances add up to: the likeliest, and among those the locally brightest.

    A threshold on the chance would make the area jump where the network is unsure over a wide region.
    """
    fine, broad = (2 * round(share * len(image)) + 1 for share in (0.003, 0.025))
    detail = (local_mean(image, tissue, fine) - local_mean(image, tissue, broad))[tissue]
    scores = chance[tissue] * (1 + 0.5 * np.tanh(detail / (2 * detail.std() + 1e-9)))
    dense = np.zeros_like(tissue)
    dense[tissue] = scores > np.quantile(scores, 1 - chance[tissue].mean())
    return dense
