"""The first stage: the U-Net, from outlined slices and benign breasts."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from engine.mri.networks.card import Stage
from engine.mri.networks.streaming import StreamingUNet
from engine.mri.networks.unet import PATCH_OUTPUT, UNet, cut, patch_box
from engine.mri.networks.windows import probability_of
from training.checkpoints import seeded
from training.mri.cache import CachedBreast, Label
from training.mri.fitting import Run
from training.mri.recipe import SegmenterRecipe


def train_segmenter(breasts: pd.DataFrame, recipe: SegmenterRecipe, run: Run) -> UNet:
    outlined = list(breasts.loc[breasts["outline"].notna(), "cached"])
    benign = list(breasts.loc[breasts["outline"].isna() & (breasts["diagnosis"] == 0), "cached"])
    # Half the patches are on a tumour, a sixth beside one in its slice, and a third in benign breasts.
    on_tumour, beside, elsewhere = (outlined, True), (outlined, False), (benign or outlined, False)
    sources = [on_tumour, beside, on_tumour, elsewhere, on_tumour, elsewhere]
    seeded(run.seed, Stage.SEGMENTER)
    unet = UNet(recipe.width).to(memory_format=torch.channels_last_3d)

    def batches(rng: np.random.Generator) -> Iterator[list[np.ndarray]]:
        for draws in np.arange(recipe.batches_per_epoch * recipe.batch_size).reshape(-1, recipe.batch_size):
            drawn = (sources[draw % len(sources)] for draw in draws)
            patches = [_patch(pool, is_tumour, rng) for pool, is_tumour in drawn]
            yield [np.stack(arrays) for arrays in zip(*patches, strict=True)]

    def loss(patches: Tensor, labels: Tensor) -> Tensor:
        known = labels != Label.UNKNOWN
        logits = unet(patches.contiguous(memory_format=torch.channels_last_3d)).float()[known]
        tumour, probability = (labels[known] == Label.TUMOUR).float(), logits.sigmoid()
        overlap = 2 * (probability * tumour).sum() / (probability + tumour).sum()
        return F.binary_cross_entropy_with_logits(logits, tumour) + 1 - overlap

    run.fit(Stage.SEGMENTER, unet, recipe, batches, loss)
    return unet


def outline_dice(segmenter: StreamingUNet, breast: CachedBreast) -> float:
    """Within the outlined slices."""
    labels = breast.labels()
    return dice(
        (probability_of(segmenter, breast.volume()) >= 0.5) & (labels != Label.UNKNOWN),
        labels == Label.TUMOUR,
    )


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    return float(2 * (found & truth).sum() / (found.sum() + truth.sum()))


def _patch(pool: Sequence[CachedBreast], on_tumour: bool, rng: np.random.Generator) -> list[np.ndarray]:
    """Input and labels around a drawn voxel, which may lie anywhere in the output."""
    breast = pool[int(rng.integers(len(pool)))]
    corner = rng.choice(breast.draws(on_tumour)) - (0, *rng.integers(PATCH_OUTPUT, size=2))
    patch = cut(breast.channels(), *patch_box(corner))
    labels = cut(breast.labels(), corner, (1, PATCH_OUTPUT, PATCH_OUTPUT))
    flips = tuple(axis for axis in (-3, -2) if rng.random() < 0.5)
    return [np.flip(patch, flips), np.flip(labels, flips)[0]]
