"""One network with its optimiser: the paper's training step, and scoring."""

from functools import cache
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from engine.errors import InputError
from engine.mammography.texture.network import TextureNetwork
from training.texture.recipe import IMAGENET_WEIGHTS, NO_WEIGHTS, Fitting


class Learner:
    def __init__(self, rules: Fitting, device: torch.device) -> None:
        self.device = device
        self.network = initial_network(rules.initial_weights)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimiser = torch.optim.Adam(self.network.parameters(), rules.learning_rate, fused=True)
        self.half = _half_precision(device) if rules.mixed_precision else None
        self.scaler = torch.GradScaler(device.type, enabled=self.half is torch.float16)

    def step(self, views: Tensor, is_cancer: Tensor) -> Tensor:
        """Learn from one batch, and give its loss."""
        self.network.train()
        loss = F.binary_cross_entropy_with_logits(
            self._logits(views), is_cancer.to(self.device, torch.float32)
        )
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


def initial_network(weights: str) -> TextureNetwork:
    network = TextureNetwork()
    if weights == NO_WEIGHTS:
        # Blocks that start as the identity learn far sooner (Goyal et al., arXiv:1706.02677).
        for block in network.encoder.blocks:
            torch.nn.init.zeros_(block.bn2.weight)
        return network
    try:
        network.encoder.load_pretrained(load_file(_download() if weights == IMAGENET_WEIGHTS else weights))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(
            f"The initial weights {weights} are not a ResNet18's .safetensors file: {str(error)[:200]}"
        ) from error
    return network


@cache
def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(IMAGENET_WEIGHTS, "model.safetensors"))
    except Exception as error:  # the hub's errors have no common base
        raise InputError(
            f"{IMAGENET_WEIGHTS} could not be downloaded ({error}). Fetch its model.safetensors on another "
            "machine, and give that file's path as initial_weights in the recipe."
        ) from error


def _half_precision(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else None
