"""The second and third stages: the diagnostic network, and the risk networks fine-tuned from it."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch.nn.functional as F
from sklearn.metrics import log_loss
from torch import Tensor

from engine.bundle import Thresholds
from engine.mri.follow_up import risk_group
from engine.mri.networks.card import Stage
from engine.mri.networks.classifier import UNKNOWN_DEMOGRAPHICS, Classifier, demographics, mean_scores
from engine.mri.networks.streaming import StreamingUNet
from engine.mri.networks.windows import probability_of, top_windows, window_features
from training.checkpoints import seeded
from training.mri.cache import save_array
from training.mri.cohort import clinical_row
from training.mri.fitting import Run
from training.mri.recipe import DiagnosticRecipe, RiskRecipe
from training.progress import track

# At the node many women have no clinical row, so "unknown" must be learnt even from a complete table.
BLANKED_SHARE = 0.2
_SCORED_AT_ONCE = 32


def with_features(breasts: pd.DataFrame, segmenter: StreamingUNet, folder: Path) -> pd.DataFrame:
    """Adds `features`: the file with those of each breast's five regions."""
    paths = [folder / f"{cached.name}.npy" for cached in breasts["cached"]]
    missing = [
        (cached, path) for cached, path in zip(breasts["cached"], paths, strict=True) if not path.is_file()
    ]
    for cached, path in track(missing, "Finding regions") if missing else ():
        volume = cached.volume()
        features = window_features(segmenter, volume, top_windows(probability_of(segmenter, volume)))
        save_array(path, features.astype(np.float16))
    return breasts.assign(features=paths)


def train_diagnostic(
    training: pd.DataFrame, validation: pd.DataFrame, recipe: DiagnosticRecipe, run: Run
) -> Classifier:
    seeded(run.seed, Stage.DIAGNOSTIC)
    network = Classifier(recipe.width)

    def validation_loss() -> float:
        loss = log_loss(validation["diagnosis"], scores([network.eval()], validation), labels=[0, 1])
        network.train()
        return float(loss)

    # With one class alone, the least loss would go to the epoch that says so of everyone.
    can_choose = validation["diagnosis"].nunique() == 2
    batches = partial(_batches, training, "diagnosis", recipe.batch_size)
    run.fit(
        Stage.DIAGNOSTIC,
        network,
        recipe,
        batches,
        partial(_loss, network),
        validation_loss if can_choose else None,
    )
    return network


def train_risk(
    diagnostic: Classifier, breasts: pd.DataFrame, recipe: RiskRecipe, run: Run
) -> tuple[dict[str, Classifier], pd.DataFrame]:
    """A network for each fold, and each breast's `score` and `group` by the one that never saw her."""
    networks, held_out = {}, []
    for fold, name in enumerate(risk_names(recipe)):
        training, testing = breasts[breasts["fold"] != fold], breasts[breasts["fold"] == fold]
        network = copy.deepcopy(diagnostic).eval()  # batch norm keeps the diagnostic network's statistics
        batches = partial(_batches, training, "risk", recipe.batch_size)
        run.fit(name, network, recipe, batches, partial(_loss, network))
        own_thresholds, score = thresholds([network], training), scores([network], testing)
        held_out.append(
            testing.assign(score=score, group=[risk_group(each, own_thresholds) for each in score])
        )
        networks[name] = network
    return networks, pd.concat(held_out).sort_index()


def risk_names(recipe: RiskRecipe) -> list[str]:
    return [f"{Stage.RISK}_{fold}" for fold in range(recipe.folds)]


def scores(networks: Sequence[Classifier], breasts: pd.DataFrame) -> np.ndarray:
    parts = (
        breasts.iloc[first : first + _SCORED_AT_ONCE] for first in range(0, len(breasts), _SCORED_AT_ONCE)
    )
    return np.concatenate([[], *(mean_scores(networks, *_inputs(part)) for part in parts)])


def thresholds(networks: Sequence[Classifier], breasts: pd.DataFrame) -> Thresholds:
    weights = breasts["weight"].to_numpy()
    quantiles = np.percentile(scores(networks, breasts), range(101), method="inverted_cdf", weights=weights)
    return Thresholds(quantiles=tuple(quantiles))


def _inputs(breasts: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    rows: list[Any] = list(breasts.itertuples())
    women = [demographics(None if pd.isna(row.age) else row.age, clinical_row(row)) for row in rows]
    return np.stack([np.load(row.features) for row in rows]), np.stack(women)


def _batches(
    breasts: pd.DataFrame, label: str, size: int, rng: np.random.Generator
) -> Iterator[list[np.ndarray]]:
    for some in np.array_split(rng.permutation(len(breasts)), -(-len(breasts) // size)):
        features, women = _inputs(breasts.iloc[some])
        women[rng.random(len(some)) < BLANKED_SHARE] = UNKNOWN_DEMOGRAPHICS
        yield [features, women, breasts[label].to_numpy()[some]]


def _loss(network: Classifier, features: Tensor, women: Tensor, labels: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(network(features, women).float(), labels)
