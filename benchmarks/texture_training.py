"""Texture training at full size on raw phantoms, beside a DataLoader that starts from the DICOM files."""

import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

from benchmarks.timing import Row, alternate
from engine.devices import choose_device
from engine.mammography import flavor
from engine.mammography.pixels import read_view
from engine.mammography.texture.card import Intensity, Statistics
from engine.mammography.texture.framing import frame_prepared
from engine.mammography.texture.network import TextureNetwork
from engine.mammography.views import Slot, slot_of
from engine.study import Instance
from engine.terms import Side
from training.archive import index_studies
from training.cohort import Outcome
from training.phantoms.mammography import write_cohort
from training.texture.batches import Loader, list_views, moved
from training.texture.cache import VIEWS_OF, ViewCache
from training.texture.curation import filter_noise, identify_noise
from training.texture.fitting import epoch_plan, training_batches
from training.texture.learner import Learner
from training.texture.recipe import NO_WEIGHTS, Fitting, Recipe

WOMEN, DETECTOR_SPACING_MM = 2, 0.085
# Small batches keep this short. At full size the time for a view hardly depends on them.
RECIPE = Recipe(fitting=Fitting(initial_weights=NO_WEIGHTS, batch_size=2))
WORK = f"texture training, {4 * WOMEN} views"
Batches = Iterable[tuple[Tensor, Tensor]]


class FromFiles(Dataset):
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, bool]:
        instance = Instance.read(self.paths[index])
        slot = slot_of(instance.header)
        assert isinstance(slot, Slot)
        with patch.object(flavor, "present", lambda raw, *_: raw):  # the fixed flavor would be wasted work
            frame = frame_prepared(read_view(instance, slot), RECIPE.geometry)
        profile = flavor.TRAINING_PROFILES[index % len(flavor.TRAINING_PROFILES)]
        image = flavor.flavorize(frame.pixels[None], [profile], RECIPE.geometry.spacing_mm)
        height = int(frame.breast.any(1).sum())
        return moved(image, [height], RECIPE.augmentation, np.random.default_rng(index))[0], index % 2 == 0


def measure(folder: Path) -> dict[str, float]:
    write_cohort(folder, WOMEN, 0, looks=["raw"], spacing_mm=DETECTOR_SPACING_MM)
    studies, device = index_studies(folder), choose_device()
    cache = ViewCache(folder / "views", RECIPE.geometry)
    files = cache.fill(studies, processes=1)
    views = cache.entry(files[0]).views.values()
    intensity = Intensity.pooled([view.moments for view in views])
    loader = Loader(
        cache, Statistics(training=intensity, devices={v.device: intensity for v in views}), device
    )
    plan = epoch_plan(
        list_views(pd.DataFrame({"file": files, "views": sum(VIEWS_OF.values())}), "views"), 0, 0, ""
    )
    plan["is_cancer"] = plan["place"] % 2 == 0

    def cached() -> Iterator[tuple[Tensor, Tensor]]:
        return training_batches(plan, RECIPE, loader, np.random.default_rng(0))

    threads, dataset = torch.get_num_threads(), FromFiles([path for study in studies for path in study.paths])
    from_files = DataLoader(dataset, RECIPE.fitting.batch_size, num_workers=threads if threads > 1 else 0)
    learner, plain = Learner(RECIPE.fitting, device), TextureNetwork().to(device)
    optimiser = torch.optim.Adam(plain.parameters(), RECIPE.fitting.learning_rate)

    def our_steps(batches: Batches) -> float:
        return sum(float(learner.step(views.to(device), labels)) for views, labels in batches)

    def plain_steps(batches: Batches) -> float:
        for views, labels in batches:
            optimiser.zero_grad()
            loss = F.binary_cross_entropy_with_logits(plain(views.to(device)), labels.float().to(device))
            loss.backward()
            optimiser.step()
        return loss.item()

    for steps in (our_steps, plain_steps):
        steps([next(cached())])
    feeding = alternate({"feed": lambda: list(cached()), "feed from files": lambda: list(from_files)})
    return feeding | alternate(
        {
            "train": lambda: our_steps(cached()),
            "train from files": lambda: our_steps(from_files),
            "train plainly": lambda: plain_steps(from_files),
        },
        rounds=1,
    )


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        seconds = measure(Path(folder))
    comparisons = [
        (WORK, "plain DataLoader, plain PyTorch fp32", "train", "train plainly", 2),
        (WORK, "plain DataLoader, our training step", "train", "train from files", 2),
        (f"{WORK}: loading and augmenting alone", "plain DataLoader", "feed", "feed from files", 2),
        (f"{WORK}: loading and augmenting alone", "the whole of our training", "feed", "train", 10),
    ]
    return [
        Row(work=work, baseline=baseline, ours_s=seconds[ours], baseline_s=seconds[theirs], target=target)
        for work, baseline, ours, theirs, target in comparisons
    ]


def curation_seconds(count: int) -> float:
    rng = np.random.default_rng(0)
    outcomes = rng.choice(list(Outcome), count, p=[0.97, 0.01, 0.005, 0.015])
    usable = np.where(outcomes == Outcome.HEALTHY, sum(VIEWS_OF.values()), VIEWS_OF[Side.LEFT])
    women = pd.DataFrame({"age": rng.integers(50, 70, count), "outcome": outcomes, "usable_views": usable})
    start = time.perf_counter()
    identify_noise(women, RECIPE.curation, rng)
    filter_noise(women, pd.Series(rng.random(count)), RECIPE.curation, rng)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(*rows(), sep="\n")
    print(f"Both curation stages for 100,000 women: {curation_seconds(100_000):.1f} s")
