"""What each of the three stages needs, and what it does."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from engine.bundle import ScoreName
from engine.errors import InputError
from engine.mri.networks.card import InputKind, Stage
from engine.mri.networks.classifier import Classifier
from engine.mri.networks.streaming import StreamingUNet
from engine.mri.networks.unet import UNet
from training.checkpoints import Checkpoint, write_work_file
from training.evaluation.auc import delong
from training.mri import classifiers
from training.mri.fitting import Run
from training.mri.recipe import Recipe
from training.mri.segmenter import outline_dice, train_segmenter
from training.mri.selection import learnt_kinds
from training.mri.splits import Part

HELD_OUT_FILE = "held_out_scores.csv"


@dataclass(frozen=True, eq=False)
class Stages:
    breasts: pd.DataFrame  # from `select_breasts`
    recipe: Recipe
    work: Path
    device: torch.device

    def rows(self, stage: Stage, part: Part = Part.DEVELOPMENT) -> pd.DataFrame:
        rows = self.breasts[self.breasts["part"] == (Part.RISK if stage is Stage.RISK else part)]
        if stage is Stage.SEGMENTER:
            return rows[rows["outline"].notna() | (rows["diagnosis"] == 0)]
        return rows[rows["diagnosis" if stage is Stage.DIAGNOSTIC else "risk"].notna()]

    def kinds(self, last: Stage) -> set[InputKind]:
        """The kinds of input that every stage up to this one learns."""
        return set.intersection(*(learnt_kinds(self.rows(stage)) for stage in last.so_far))

    def check(self, stage: Stage) -> None:
        """Fail now, and not after hours of the stages before."""
        rows, folds = self.rows(stage), self.recipe.risk.folds
        outcomes = rows.groupby("woman")["risk"].max()
        enough, need = {
            Stage.SEGMENTER: (rows["outline"].notna().any(), "a breast with an outline"),
            Stage.DIAGNOSTIC: (rows["diagnosis"].nunique() == 2, "malignant and benign breasts"),
            Stage.RISK: (
                rows["fold"].nunique() == folds and min((outcomes == 0).sum(), (outcomes == 1).sum()) >= 2,
                f"{folds} screened women, at least 2 with cancer at the next exam and 2 without",
            ),
        }[stage]
        if not enough:
            raise InputError(f"The {stage} stage needs {need}, among its {len(outcomes)} women.")
        if not self.kinds(stage):
            raise InputError(f"The {stage} stage shares no kind of exam with the stages before it.")

    def result(self, stage: Stage) -> Checkpoint:
        """Exists once the stage has finished: its networks, with `statistics` and `thresholds` as notes."""
        return Checkpoint(self.work / stage / "result.safetensors")

    def networks(self, stage: Stage) -> dict[str, Any]:
        """A finished stage's networks, by their names in the bundle."""
        if stage is Stage.SEGMENTER:
            networks: dict[str, nn.Module] = {stage: UNet(self.recipe.segmenter.width)}
        else:
            names = [stage] if stage is Stage.DIAGNOSTIC else classifiers.risk_names(self.recipe.risk)
            networks = {name: Classifier(self.recipe.diagnostic.width) for name in names}
        self.result(stage).restore(**networks)
        return {name: network.to(self.device).eval() for name, network in networks.items()}

    def run(self, stage: Stage) -> None:
        fit = {Stage.SEGMENTER: self._segment, Stage.DIAGNOSTIC: self._diagnose, Stage.RISK: self._predict}[
            stage
        ]
        networks, measured, thresholds = fit(Run(self.work / stage, self.recipe.seed, self.device))
        rows = self.rows(stage)
        statistics = {"women": rows["woman"].nunique(), "breasts": len(rows), **measured}
        self.result(stage).save({"statistics": statistics, "thresholds": thresholds}, **networks)

    def with_features(self, stage: Stage, part: Part = Part.DEVELOPMENT) -> pd.DataFrame:
        folder = self.work / Stage.SEGMENTER / "features"
        return classifiers.with_features(self.rows(stage, part), self._segmenter, folder)

    @cached_property
    def _segmenter(self) -> StreamingUNet:
        return StreamingUNet(self.networks(Stage.SEGMENTER)[Stage.SEGMENTER])

    def _segment(self, run: Run) -> tuple[dict, dict, dict]:
        unet = train_segmenter(self.rows(Stage.SEGMENTER), self.recipe.segmenter, run)
        outlined = self.rows(Stage.SEGMENTER, Part.VALIDATION).dropna(subset="outline")
        segmenter = StreamingUNet(unet)
        dices = [outline_dice(segmenter, cached) for cached in outlined["cached"]]
        validation = {"outlines": len(dices), "median_dice": float(np.median(dices)) if dices else None}
        return {Stage.SEGMENTER: unet}, {"validation": validation}, {}

    def _diagnose(self, run: Run) -> tuple[dict, dict, dict]:
        training, validation = (
            self.with_features(Stage.DIAGNOSTIC, part) for part in (Part.DEVELOPMENT, Part.VALIDATION)
        )
        network = classifiers.train_diagnostic(training, validation, self.recipe.diagnostic, run)
        scored = validation.assign(score=classifiers.scores([network], validation))
        return {Stage.DIAGNOSTIC: network}, {"validation": _performance(scored, "diagnosis")}, {}

    def _predict(self, run: Run) -> tuple[dict, dict, dict]:
        rows, diagnostic = self.with_features(Stage.RISK), self.networks(Stage.DIAGNOSTIC)[Stage.DIAGNOSTIC]
        networks, held_out = classifiers.train_risk(diagnostic, rows, self.recipe.risk, run)
        numbered = held_out.assign(
            patient_id=held_out.groupby("woman").ngroup() + 1, outcome=held_out["risk"].astype(int)
        )
        columns = ["patient_id", "fold", "outcome", "weight", "score", "group"]
        write_work_file(run.folder / HELD_OUT_FILE, numbered[columns].to_csv().encode())
        groups = {
            group: {"breasts": len(outcomes), "cancers": int(outcomes.sum())}
            for group, outcomes in held_out.groupby("group")["risk"]
        }
        scorers = {ScoreName.ONE_YEAR: list(networks.values()), ScoreName.DIAGNOSTIC: [diagnostic]}
        thresholds = {name: classifiers.thresholds(each, rows).model_dump() for name, each in scorers.items()}
        return networks, {"cross_validation": _performance(held_out, "risk") | {"groups": groups}}, thresholds


def _performance(scored: pd.DataFrame, label: str) -> dict[str, Any]:
    cancer = (scored[label] == 1).to_numpy()
    counts = {"breasts": len(cancer), "cancers": int(cancer.sum())}
    if min(cancer.sum(), (~cancer).sum()) < 2:
        return counts
    auc = delong(scored["score"].to_numpy(), cancer, pd.factorize(scored["woman"])[0])
    return counts | {"auc": auc.value, "auc_interval": auc.interval}
