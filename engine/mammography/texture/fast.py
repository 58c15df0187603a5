"""The five networks on their device."""

from collections.abc import Iterable

import torch
from torch import Tensor

from engine.mammography.texture.network import TextureNetwork


class FastEnsemble:
    def __init__(
        self,
        networks: Iterable[TextureNetwork],
        shape: tuple[int, int],
        device: torch.device,
        precision: torch.dtype = torch.float32,
    ) -> None:
        self.device, self.precision = device, precision
        self.networks = [network.to(device, precision) for network in networks]

    @torch.inference_mode()
    def __call__(self, views: Tensor) -> Tensor:
        """(views, networks) logits."""
        views = views.to(self.device, self.precision)
        return torch.stack([network(views) for network in self.networks], 1).float().cpu()
