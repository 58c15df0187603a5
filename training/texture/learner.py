"""One network with its optimiser: the paper's training step, and scoring."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from training.texture.initial import initial_network
from training.texture.recipe import Fitting

NORM_MOMENTUM = 0.1


class Learner:
    def __init__(self, rules: Fitting, device: torch.device) -> None:
        self.device = device
        self.network = initial_network(rules.initial_weights)
        dropouts = (layer for layer in self.network.head if isinstance(layer, nn.Dropout))
        for layer, probability in zip(dropouts, rules.dropout, strict=True):
            layer.p = probability
        self.half = _half_precision(device) if rules.mixed_precision else None
        # Half-precision units want channels last. In float32 it makes weight gradients up to 3 times slower.
        layout = torch.channels_last if self.half else torch.contiguous_format
        self.network.to(device, memory_format=layout)  # type: ignore[call-overload]
        self.optimiser = torch.optim.Adam(self.network.parameters(), rules.learning_rate, fused=True)
        self.scaler = torch.GradScaler(device.type, enabled=self.half is torch.float16)
        self.steps = 0

    def step(self, views: Tensor, is_cancer: Tensor) -> Tensor:
        """Learn from one batch, and give its loss."""
        self.steps += 1
        for layer in self.network.train().modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                # A plain mean at first, or the initial statistics would linger for a hundred steps.
                layer.momentum = max(NORM_MOMENTUM, 1 / self.steps)
        loss = F.binary_cross_entropy_with_logits(self._logits(views), is_cancer.to(self.device).float())
        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return loss.detach()

    @torch.no_grad()
    def score(self, views: Tensor) -> Tensor:
        self.network.eval()
        return self._logits(views).cpu().double().sigmoid()

    def _logits(self, views: Tensor) -> Tensor:
        with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
            features = self.network.features(views)
        return self.network.head(features.float())


def _half_precision(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else None
