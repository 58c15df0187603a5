"""Fit the tissue network and write its weights: python -m training.density.fit CDD_CESM_FOLDER [--afresh]

The network labels the real breasts, and then learns from those together with simulated ones. It starts from
the shipped weights or, with --afresh, from what it learns of simulated breasts alone.
"""

import argparse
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

SIMULATED = 1600
COPIES_OF_REAL = 4
BATCH = 12


def learn_simulated(simulated: Sequence[Sample], rng: Generator) -> Network:
    torch.manual_seed(0)
    network = Network()
    train(network, simulated, steps=2200, rate=8e-3, rng=rng)
    return network.fold()


def learn_real(network: Network, simulated: Sequence[Sample], folder: Path, rng: Generator) -> None:
    real = [deform(sample, rng) for sample in label_graded(folder, network.chances) * COPIES_OF_REAL]
    train(network, [*simulated, *real], steps=850, rate=1.2e-3, rng=rng)


def train(network: Network, samples: Sequence[Sample], *, steps: int, rate: float, rng: Generator) -> None:
    network.train().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps, pct_start=0.1)
    for _ in track(range(steps), "Fitting", steps):
        batch = [samples[index] for index in rng.integers(len(samples), size=BATCH).tolist()]
        inputs = np.array([features(show(each, rng), each.breast, each.oblique) for each in batch])
        truth = np.array([each.tissues * each.breast for each in batch], np.float32)
        logits = network(torch.from_numpy(inputs).contiguous(memory_format=torch.channels_last))
        optimizer.zero_grad()
        _loss(logits.contiguous(), F.avg_pool2d(torch.from_numpy(truth), 2)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()


def _loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy within the breast, where `truth` sums to 1, and the error in the dense share."""

    def root_share(tissues: Tensor) -> Tensor:  # a point matters more in a fatty breast
        areas = tissues.sum((2, 3))
        return (areas[:, DENSE] / (areas.sum(1) - areas[:, MUSCLE]) + 0.01).sqrt()

    log_chances = logits.log_softmax(1)
    found = log_chances.exp() * truth.sum(1, keepdim=True)
    return -(log_chances * truth).sum() / truth.sum() + F.l1_loss(root_share(found), root_share(truth))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds labels.csv and images/")
    parser.add_argument("--afresh", action="store_true", help="start from random weights")
    parser.add_argument("--seed", type=int, default=0, help="give each further round another")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    simulated = [simulate(rng) for _ in track(range(SIMULATED), "Simulating", SIMULATED)]
    network = learn_simulated(simulated, rng) if arguments.afresh else Network.shipped()
    learn_real(network, simulated, arguments.folder, rng)
    save_file(network.weights(), WEIGHTS)


if __name__ == "__main__":
    main()
