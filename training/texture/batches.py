"""Cached views as the networks take them. Flavors and affine maps are made on the training device."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from engine.mammography import flavor
from engine.mammography.texture.card import Statistics
from engine.mammography.texture.framing import standardise
from engine.mammography.views import SLOTS
from training.texture.cache import StoredView, ViewCache
from training.texture.recipe import Augmentation

READERS = 4  # one thread would not keep a GPU fed, least of all from a network disk


def list_views(women: pd.DataFrame, column: str) -> pd.DataFrame:
    """A row for each of the views that this column names: her index as `woman`, its `file` and `place`."""
    row, place = np.nonzero(women[column].to_numpy()[:, None] >> np.arange(len(SLOTS)) & 1)
    return pd.DataFrame({"woman": women.index[row], "file": women["file"].to_numpy()[row], "place": place})


@dataclass(frozen=True)
class Loader:
    cache: ViewCache
    statistics: Statistics
    device: torch.device

    def read(self, batches: Sequence[pd.DataFrame]) -> Iterator[list[StoredView]]:
        """Each batch of `list_views` rows, while the next is read from disk."""
        with ThreadPoolExecutor(READERS) as readers:
            begun = (readers.map(self.cache.view, batch["file"], batch["place"]) for batch in batches)
            for views, _ in pairwise(chain(begun, [iter(())])):
                yield list(views)

    def plain(self, views: Sequence[StoredView]) -> Tensor:
        """(n, rows, columns), just as the node gives these views to its networks."""
        return self._standardised(views, [flavor.FIXED_PROFILE] * len(views), retone=False)

    def augmented(
        self,
        views: Sequence[StoredView],
        flavors: Sequence[int],
        rules: Augmentation,
        rng: np.random.Generator,
    ) -> Tensor:
        """Each raw view in the training flavor of that number, each processed one retoned, and all moved."""
        profiles = [flavor.TRAINING_PROFILES[number] for number in flavors]
        images = self._standardised(views, profiles, retone=True) if rules.flavors else self.plain(views)
        return moved(images, [view.layers.shape[1] for view in views], rules, rng)

    def look_of_raw(self, prepared: Tensor, profiles: Sequence[flavor.Profile]) -> Tensor:
        return flavor.flavorize(prepared, profiles, self.cache.geometry.spacing_mm)

    def _standardised(
        self, views: Sequence[StoredView], profiles: Sequence[flavor.Profile], retone: bool
    ) -> Tensor:
        geometry = self.cache.geometry
        layers = torch.zeros(len(views), 2, *geometry.shape, device=self.device)
        raw: list[int] = []
        processed: list[int] = []
        for index, view in enumerate(views):
            stored = view.layers.to(self.device)
            (raw if len(stored) == 2 else processed).append(index)
            if len(stored) == 1:
                stored = torch.cat([stored.nan_to_num(), ~stored.isnan()])
            layers[index, :, : stored.shape[1], : stored.shape[2]] = stored
        images, breast = layers[:, 0], layers[:, 1] > 0
        if raw:
            images[raw] = self.look_of_raw(layers[raw], [profiles[index] for index in raw])
        if processed and retone:
            images[processed] = flavor.retone(
                images[processed], breast[processed], geometry.spacing_mm, torch.default_generator
            )
        devices, training = self.statistics.devices, self.statistics.training
        return torch.stack(
            [
                standardise(images[i], breast[i], devices[view.device], training)
                for i, view in enumerate(views)
            ]
        )


def moved(images: Tensor, heights: Sequence[int], rules: Augmentation, rng: np.random.Generator) -> Tensor:
    """Rotate, scale or shear each image about the middle of its chest wall. `heights` are the breasts'."""
    count, rows, columns = images.shape
    amounts = rng.uniform(-1, 1, count) * np.eye(3)[:, rng.integers(3, size=count)]
    angle, growth, shear = amounts * [[np.radians(rules.rotation_degrees)], [rules.scale], [rules.shear]]
    cos, sin, middle = np.cos(angle), np.sin(angle), np.divide(heights, 2)
    # From a pixel of the result to its place in the image. A scaled breast still starts in the top row.
    linear = np.array([[cos, shear - sin], [sin, cos]]) / (1 + growth)
    offset = np.array([0 * middle, middle]) - linear[:, 1] * middle * (1 + growth)
    to_unit = np.array([2 / columns, 2 / rows])[:, None]
    per_column, per_row, origin = (
        images.new_tensor(part.T)[..., None, None]
        for part in (linear[:, 0] * to_unit, linear[:, 1] * to_unit, offset * to_unit - 1)
    )
    down, across = (torch.arange(size, device=images.device) + 0.5 for size in (rows, columns))
    grid = (origin + per_row * down[:, None]) + per_column * across
    return F.grid_sample(images[:, None], grid.movedim(1, -1), align_corners=False)[:, 0]
