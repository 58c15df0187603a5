"""Texture training at full size on raw phantoms, beside a DataLoader that starts from the DICOM files."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.memory import memory_mb
from benchmarks.timing import HEADER, Row, alternate
from engine.devices import choose_device
from engine.mammography import flavor
from engine.mammography.pixels import read_view
from engine.mammography.texture.card import Intensity, Statistics
from engine.mammography.texture.framing import frame_prepared
from engine.mammography.texture.network import TextureNetwork
from engine.mammography.views import Slot, slot_of
from engine.study import Instance
from engine.terms import Side
from training.archive import studies_with
from training.cohort import read_cohort
from training.phantoms.mammography import write_cohort
from training.texture.batches import Loader, list_views, moved
from training.texture.cache import VIEWS_OF, ViewCache
from training.texture.curation import filter_noise, identify_noise
from training.texture.fitting import epoch_plan, training_batches
from training.texture.learner import Learner
from training.texture.recipe import NO_WEIGHTS, Fitting, Recipe

DETECTOR_SPACING_MM = 0.085
DEVICE = choose_device()
LOADED_VIEWS = 48 if DEVICE.type == "cpu" else 480  # one woman's four, over and over
# A CPU takes seconds to learn from each view, whatever the batch, so it gets a few.
TRAINED_VIEWS, BATCH_SIZE = (4, 2) if DEVICE.type == "cpu" else (LOADED_VIEWS, Fitting().batch_size)
RECIPE = Recipe(fitting=Fitting(initial_weights=NO_WEIGHTS, batch_size=BATCH_SIZE))
ALL_VIEWS = sum(VIEWS_OF.values())
type Step = Callable[[Tensor, Tensor], Tensor]
type Batches = Iterable[tuple[Tensor, Tensor]]


class FromFiles(Dataset):
    def __init__(self, paths: list[Path], views: int) -> None:
        self.paths, self.views = paths, views

    def __len__(self) -> int:
        return self.views

    def __getitem__(self, index: int) -> tuple[Tensor, bool]:
        instance = Instance.read(self.paths[index % len(self.paths)])
        slot = slot_of(instance.header)
        assert isinstance(slot, Slot)
        with patch.object(flavor, "present", lambda raw, *_: raw):  # the fixed flavor would be wasted work
            frame = frame_prepared(read_view(instance, slot), RECIPE.geometry)
        profile = flavor.TRAINING_PROFILES[index % len(flavor.TRAINING_PROFILES)]
        image = flavor.flavorize(frame.pixels[None], [profile], RECIPE.geometry.spacing_mm)
        height = int(frame.breast.any(1).sum())
        return moved(image, [height], RECIPE.augmentation, np.random.default_rng(index))[0], index % 2 == 0


def cached_views(folder: Path) -> tuple[Loader, pd.DataFrame]:
    """Write a phantom, cache her views, and plan an epoch of them."""
    write_cohort(folder, 1, 0, looks=["raw"], spacing_mm=DETECTOR_SPACING_MM)
    cache = ViewCache(folder / "views", RECIPE.geometry)
    files = cache.fill(studies_with(folder), processes=1)
    views = cache.entry(files[0]).views.values()
    intensity = Intensity.pooled([view.moments for view in views])
    statistics = Statistics(training=intensity, devices={view.device: intensity for view in views})
    women = pd.DataFrame({"file": files * (LOADED_VIEWS // len(views)), "views": ALL_VIEWS})
    plan = epoch_plan(list_views(women, "views"), 0, 0, "")
    return Loader(cache, statistics, DEVICE), plan.assign(is_cancer=plan["place"] % 2 == 0)


def from_cache(loader: Loader, plan: pd.DataFrame) -> Iterator[tuple[Tensor, Tensor]]:
    return training_batches(plan, RECIPE, loader, np.random.default_rng(0))


def timed_rows(folder: Path, loader: Loader, plan: pd.DataFrame) -> list[Row]:
    """Each contender returns a number from the device, and so waits for it."""
    on_gpu, workers = DEVICE.type == "cuda", torch.get_num_threads()
    paths = sorted(folder.rglob("*.dcm"))
    from_files = {
        views: DataLoader(
            FromFiles(paths, views),
            BATCH_SIZE,
            num_workers=workers,
            persistent_workers=True,
            pin_memory=on_gpu,
        )
        for views in {LOADED_VIEWS, TRAINED_VIEWS}
    }
    learner, plain = Learner(RECIPE.fitting, DEVICE), TextureNetwork().to(DEVICE)
    if learner.half:
        plain.to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(plain.parameters(), RECIPE.fitting.learning_rate, fused=True)

    def plain_step(views: Tensor, is_cancer: Tensor) -> Tensor:
        with torch.autocast(DEVICE.type, learner.half, enabled=learner.half is not None):
            logits = plain(views.to(DEVICE, non_blocking=True))
        loss = F.binary_cross_entropy_with_logits(logits.float(), is_cancer.to(DEVICE).float())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.detach()

    def no_step(views: Tensor, _: Tensor) -> Tensor:
        return views.to(DEVICE, non_blocking=True)[0, 0, 0]

    def through(step: Step, batches: Batches) -> float:
        return float(sum(starmap(step, batches)))

    first = next(from_cache(loader, plan))
    for step in (learner.step, plain_step):
        step(*first)
    for batches in from_files.values():
        through(no_step, batches)

    def row(work: str, baseline: str, ours: Step, theirs: Step, views: int) -> Row:
        contenders = {
            "ours": lambda: through(ours, from_cache(loader, plan[:views])),
            baseline: lambda: through(theirs, from_files[views]),
        }
        seconds = alternate(contenders, rounds=5)
        work = f"{work} on {DEVICE.type}, {views} views"
        return Row(
            work=work, baseline=baseline, ours_s=seconds["ours"], baseline_s=seconds[baseline], target=2
        )

    training = row(
        "texture training", "plain DataLoader and plain PyTorch", learner.step, plain_step, TRAINED_VIEWS
    )
    loading = row("loading and augmenting alone", "plain DataLoader", no_step, no_step, LOADED_VIEWS)
    steps_s = training.ours_s * LOADED_VIEWS / TRAINED_VIEWS
    share = replace(
        loading, baseline="our whole training steps, scaled to as many", baseline_s=steps_s, target=10
    )
    return [training, loading, share]


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return timed_rows(Path(folder), *cached_views(Path(folder)))


def feeding_megabytes(loader: Loader, plan: pd.DataFrame) -> float:
    """The most memory that this process holds as the batches go by."""
    return max(memory_mb() for _ in from_cache(loader, plan))


def curation_seconds(count: int, table: Path) -> float:
    """CPU time from a registry table to the folds of both stages."""
    rng = np.random.default_rng(0)
    cancer = rng.random(count) < 0.03
    diagnosed = np.datetime64("2015-01-01") + rng.integers(2000, size=count).astype("timedelta64[D]")
    columns = {"patient_id": range(count), "age": rng.integers(50, 70, count), "recalled": "yes"}
    columns |= {"exam_date": "2015-01-01", "follow_up_end": "2021-01-01"}
    pd.DataFrame(columns | {"diagnosis_date": pd.Series(diagnosed).where(cancer)}).to_csv(table, index=False)
    start = time.process_time()
    women = read_cohort(table).exams.assign(usable_views=np.where(cancer, VIEWS_OF[Side.LEFT], ALL_VIEWS))
    identify_noise(women, RECIPE.curation, rng)
    filter_noise(women, pd.Series(rng.random(count), women.index), RECIPE.curation, rng)
    return time.process_time() - start


def main(folder: Path) -> None:
    loader, plan = cached_views(folder)
    for longer in (pd.concat([plan] * times) for times in (3, 30)):
        print(f"Memory while feeding {len(longer)} views: {feeding_megabytes(loader, longer):.0f} MB")
    for count in (10_000, 100_000):
        print(f"Reading and curating {count:,} women: {curation_seconds(count, folder / 'table.csv'):.1f} s")
    print("", HEADER, *timed_rows(folder, loader, plan), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
