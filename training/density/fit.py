"""Fit the tissue network and write its weights: python -m training.density.fit CDD_CESM_FOLDER

It learns from simulated breasts first, and then from those together with real ones that it has labelled.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.numpy import save_file
from torch import Tensor
from torch.nn import functional as F

from engine.mammography.tissue_network import DENSE, MUSCLE, WEIGHTS, features
from training.density.anatomy import Sample, simulate
from training.density.graded import deform, label_graded
from training.density.looks import show
from training.density.network import Network
from training.progress import track

SIMULATED = 3000
COPIES_OF_REAL = 8
BATCH = 12


def learn_simulated(simulated: Sequence[Sample]) -> Network:
    torch.manual_seed(0)
    network = Network()
    train(network, simulated, steps=2200, rate=8e-3, rng=np.random.default_rng(1))
    return network


def learn_real(network: Network, simulated: Sequence[Sample], folder: Path) -> None:
    rng = np.random.default_rng(2)
    real = [deform(sample, rng) for sample in label_graded(folder, network.chances) * COPIES_OF_REAL]
    train(network, [*simulated, *real], steps=1000, rate=2.5e-3, rng=rng)


def train(network: Network, samples: Sequence[Sample], *, steps: int, rate: float, rng: Generator) -> None:
    network.train().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps, pct_start=0.1)
    for _ in track(range(steps), "Fitting", steps):
        batch = [samples[index] for index in rng.integers(len(samples), size=BATCH)]
        inputs = np.array([features(show(each, rng), each.breast, each.oblique) for each in batch])
        truth = np.array([each.tissues * each.breast for each in batch], np.float32)
        with torch.autocast("cpu"):
            logits = network(torch.from_numpy(inputs).contiguous(memory_format=torch.channels_last))
        optimizer.zero_grad()
        _loss(logits.float().contiguous(), F.avg_pool2d(torch.from_numpy(truth), 2)).backward()
        optimizer.step()
        schedule.step()


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy within the breast, where `truth` sums to 1, and the error in the dense share."""

    def dense_share(tissues: Tensor) -> Tensor:
        areas = tissues.sum((2, 3))
        return areas[:, DENSE] / (areas.sum(1) - areas[:, MUSCLE])

    log_chances = logits.log_softmax(1)
    found = log_chances.exp() * truth.sum(1, keepdim=True)
    return -(log_chances * truth).sum() / truth.sum() + F.l1_loss(dense_share(found), dense_share(truth))


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    simulated = [simulate(rng) for _ in track(range(SIMULATED), "Simulating", SIMULATED)]
    network = learn_simulated(simulated)
    learn_real(network, simulated, folder)
    save_file(network.folded(), WEIGHTS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
