"""A texture bundle for timing and tests: five different random encoders, with heads fitted on phantoms."""

import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.gpu import random_network
from engine.bundle import Bundle, Card, CohortSummary, Kind, Standing
from engine.mammography.findings import View
from engine.mammography.reading import read_views
from engine.mammography.texture.card import NETWORK_WEIGHTS, Geometry, Intensity, Statistics
from engine.mammography.texture.fast import FastEnsemble
from engine.mammography.texture.framing import frame_view
from engine.options import Options
from engine.study import read_studies
from training.phantoms.identity import write
from training.phantoms.mammography import draw_cohort

WOMEN = 8


def fit_bundle(folder: Path, geometry: Geometry) -> Bundle:
    """Each phantom woman gives one view."""
    cohort = draw_cohort(WOMEN, seed=0, cancer_share=0.5)
    views: list[View] = []
    with tempfile.TemporaryDirectory() as scratch:
        for index, woman in enumerate(cohort):
            files = write([woman.mammogram(spacing_mm=geometry.spacing_mm)[index % 4]], Path(scratch))
            views += read_views(read_studies(files)[0], Options()).views
    frames = [frame_view(view, geometry) for view in views]
    pixels = torch.stack([frame.pixels for frame in frames])
    cancers = torch.tensor([float(woman.diagnosis is not None) for woman in cohort])

    networks = [random_network(seed, pixels[:2, :512, :512]) for seed in range(len(NETWORK_WEIGHTS))]
    features = FastEnsemble(networks, geometry.shape, torch.device("cpu")).features(pixels).clone()
    for network, pooled in zip(networks, features.unbind(1), strict=True):
        _fit_head(network.head, pooled, cancers)

    intensity = Intensity.measure(frame.tissue for frame in frames)
    card = Card(
        kind=Kind.TEXTURE,
        name="texture benchmark",
        geometry=geometry.model_dump(),
        statistics=Statistics(training=intensity, devices={views[0].device: intensity}).model_dump(),
        cohort=CohortSummary(
            phantom=True,
            women=WOMEN,
            cancers=int(cancers.sum()),
            description="Random encoders, with heads fitted on phantoms. For timing only.",
        ),
        standing=Standing.DEMO,
    )
    weights = {name: network.state_dict() for name, network in zip(NETWORK_WEIGHTS, networks, strict=True)}
    return Bundle.create(folder, card, weights)


def _fit_head(head: nn.Module, features: Tensor, cancers: Tensor) -> None:
    """Each view is shown many times a batch, since dropout is far louder than a random encoder's signal."""
    optimiser = torch.optim.Adam(head.train().parameters(), lr=1e-3)
    for _ in range(30):
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(head(features.repeat(16, 1)), cancers.repeat(16)).backward()
        optimiser.step()
