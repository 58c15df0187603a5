"""Fitting one fold's network (Lauritzen et al., 3.4), epoch by epoch, so that a killed run can resume."""

import copy
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from rich.progress import Progress
from torch import Tensor

from engine.errors import InputError
from engine.mammography.flavor import TRAINING_PROFILES
from engine.mammography.texture.network import TextureNetwork
from engine.mammography.views import SLOTS
from training.checkpoints import Checkpoint, seeded
from training.cohort import Outcome
from training.evaluation.auc import auc
from training.progress import console
from training.texture.batches import Loader, list_views
from training.texture.learner import Learner
from training.texture.recipe import Recipe

SECONDS_BETWEEN_CHECKPOINTS = 60
POSITIVES = {
    "all cancers": [Outcome.SCREEN_DETECTED, Outcome.INTERVAL, Outcome.LONG_TERM],
    "interval cancers": [Outcome.INTERVAL],
    "long-term cancers": [Outcome.LONG_TERM],
}


@dataclass(frozen=True, eq=False)
class Fitted:
    """A finished network, and its scores for the women that it never trained on."""

    checkpoint: Checkpoint
    history: pd.DataFrame  # by epoch, from 1: the loss, and the validation AUC for each of `POSITIVES`
    epoch: int  # the one kept
    scores: pd.Series

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> "Fitted | None":
        notes = checkpoint.notes()
        if notes is None or not notes["finished"]:
            return None
        history = pd.DataFrame(notes["history"], index=range(1, len(notes["history"]) + 1), dtype=float)
        return cls(checkpoint, history, notes["epoch"], pd.Series(dict(notes["scores"])))

    def network(self) -> TextureNetwork:
        network = TextureNetwork()
        self.checkpoint.restore(kept=network)
        return network


@dataclass(frozen=True, eq=False)
class Job:
    """One network to fit. `women` are an intake's, with the columns of a curation stage."""

    stage: str
    fold: int
    women: pd.DataFrame
    recipe: Recipe
    loader: Loader
    folder: Path
    is_reference: bool = False  # keeps its last epoch's scores, where the ensemble keeps its best epoch

    @property
    def name(self) -> str:
        return f"{self.stage}, fold {self.fold}"

    @property
    def epochs(self) -> int:
        return self.recipe.curation.reference_epochs if self.is_reference else self.recipe.fitting.epochs

    @property
    def work(self) -> int:
        """Roughly in proportion to the time that it takes."""
        return self.epochs * len(self.women)

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.folder / f"{self.stage.replace(' ', '_')}_fold_{self.fold}.safetensors")

    @property
    def training_views(self) -> pd.DataFrame:
        women = self.women[self.women["fold"] != self.fold]
        views = list_views(women, "training_views")
        return views.assign(is_cancer=(women["outcome"] != Outcome.HEALTHY)[views["woman"]].to_numpy())

    def held_out(self, fit_for_training: bool = True) -> pd.DataFrame:
        women = self.women
        return women[(women["fold"] == self.fold) & (women["fit_for_training"] == fit_for_training)]


def fit(job: Job, later_work: int = 0) -> Fitted:
    """Fit the network, or go on from its checkpoint, or load it if it is finished.

    `later_work` is the `Job.work` of the networks that come after it, which counts towards the time left.
    """
    if fitted := Fitted.load(job.checkpoint):
        return fitted
    seeded(job.recipe.seed, job.name)
    learner = Learner(job.recipe.fitting, job.loader.device)
    kept = copy.deepcopy(learner.network)
    parts: dict[str, Any] = {"kept": kept, "network": learner.network, "optimiser": learner.optimiser}
    notes = job.checkpoint.restore(**parts) or {"finished": False, "history": [], "scaler": {}, "steps": 0}
    learner.steps = notes["steps"]
    if notes["scaler"]:
        learner.scaler.load_state_dict(notes["scaler"])

    history, validation = notes["history"], job.held_out()
    first_epoch, started = len(history), time.monotonic()
    saved = started
    for epoch in range(first_epoch, job.epochs):
        loss = _train_epoch(job, learner, epoch)
        scores = score_women(validation, learner, job.loader, job.recipe.fitting.batch_size)
        if not np.isfinite([loss, *scores]).all():
            raise InputError(f"The {job.name} diverged in epoch {epoch + 1}. Lower the learning rate.")
        history.append({"loss": loss} | _aucs(scores, validation["outcome"]))
        if job.is_reference or history[-1]["all cancers"] == max(each["all cancers"] for each in history):
            kept.load_state_dict(learner.network.state_dict())
            notes |= {"epoch": epoch + 1, "scores": list(scores.items())}
        if (now := time.monotonic()) - saved >= SECONDS_BETWEEN_CHECKPOINTS:
            job.checkpoint.save(
                notes | {"scaler": learner.scaler.state_dict(), "steps": learner.steps}, **parts
            )
            epochs_left = job.epochs - len(history) + later_work / len(job.women)
            left = timedelta(seconds=round((now - started) / (len(history) - first_epoch) * epochs_left))
            latest = f"validation AUC {history[-1]['all cancers']:.3f}"
            console.out(f"{job.name}, epoch {len(history)} of {job.epochs}: {latest}, about {left} left")
            saved = now
    return _finish(job, learner, kept, notes)


def score_women(women: pd.DataFrame, learner: Learner, loader: Loader, batch_size: int) -> pd.Series:
    """One network's score for each woman, by the node's rule: the mean of her breasts' means."""
    views = list_views(women, "views")
    batches = [views[start : start + batch_size] for start in range(0, len(views), batch_size)]
    scores = [
        score for stored in loader.read(batches) for score in learner.score(loader.plain(stored)).tolist()
    ]
    views = views.assign(score=np.array(scores), side=[SLOTS[place].side for place in views["place"]])
    return views.groupby(["woman", "side"])["score"].mean().groupby("woman").mean()[women.index]


def epoch_plan(views: pd.DataFrame, epoch: int, seed: int, name: str) -> pd.DataFrame:
    """A sixth of the flavored set: each view once, in random order. Six epochs show it in every flavor."""
    cycle, turn = divmod(epoch, len(TRAINING_PROFILES))
    orders = seeded(seed, name, "flavors", cycle).random((len(views), len(TRAINING_PROFILES))).argsort(axis=1)
    return views.assign(flavor=orders[:, turn]).sample(
        frac=1, random_state=seeded(seed, name, "order", epoch)
    )


def training_batches(
    plan: pd.DataFrame, recipe: Recipe, loader: Loader, rng: np.random.Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    """Augmented views with their labels. A last view on its own is dropped: batch normalisation needs two."""
    size = recipe.fitting.batch_size
    batches = [plan[start : start + size] for start in range(0, len(plan) - 1, size)]
    for batch, stored in zip(batches, loader.read(batches), strict=True):
        views = loader.augmented(stored, batch["flavor"], recipe.augmentation, rng)
        yield views, torch.tensor(batch["is_cancer"].to_numpy())


def _train_epoch(job: Job, learner: Learner, epoch: int) -> float:
    plan = epoch_plan(job.training_views, epoch, job.recipe.seed, job.name)
    losses = []
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(f"{job.name}, epoch {epoch + 1} of {job.epochs}", total=len(plan))
        rng = seeded(job.recipe.seed, job.name, epoch)
        for views, is_cancer in training_batches(plan, job.recipe, job.loader, rng):
            losses.append(learner.step(views, is_cancer))
            progress.advance(task, len(views))
    return float(torch.stack(losses).mean())


def _aucs(scores: pd.Series, outcomes: pd.Series) -> dict[str, float | None]:
    positives = {name: outcomes.isin(groups) for name, groups in POSITIVES.items()}
    return {name: auc(scores, is_case) if is_case.any() else None for name, is_case in positives.items()}


def _finish(job: Job, learner: Learner, kept: TextureNetwork, notes: dict[str, Any]) -> Fitted:
    notes |= {"finished": True}
    if job.is_reference:
        job.checkpoint.save(notes)
    else:
        learner.network = kept
        others = score_women(job.held_out(False), learner, job.loader, job.recipe.fitting.batch_size)
        job.checkpoint.save(notes | {"scores": [*notes["scores"], *others.items()]}, kept=kept)
    fitted = Fitted.load(job.checkpoint)
    assert fitted
    best = fitted.history.loc[fitted.epoch, "all cancers"]
    console.out(f"{job.name}: kept epoch {fitted.epoch} of {job.epochs}, validation AUC {best:.3f}")
    return fitted
