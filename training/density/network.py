"""The tissue network in torch, for fitting."""

from typing import Self, cast

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from engine.mammography.tissue_network import LEVELS, WEIGHTS, wire

WIDTHS = (16, 32, 48, 64)


class Network(nn.Module):
    """A new one has batch norm, which helps it to start from random weights."""

    def __init__(self) -> None:
        super().__init__()
        last = WIDTHS[-1]
        self.convolutions = nn.ModuleDict(
            {
                "context": nn.Conv2d(last, last, 1),
                "bottom": nn.Conv2d(last, last, 3, padding=1),
                "out": nn.Conv2d(WIDTHS[0], 3, 1),
            }
        )
        for level, (before, width) in enumerate(zip((6, *WIDTHS), WIDTHS, strict=False)):
            self.convolutions[f"down{level}"] = nn.Conv2d(before, width, 3, stride=2, padding=1)
            self.convolutions[f"refine{level}"] = nn.Conv2d(width, width, 3, padding=1)
            if level < LEVELS - 1:
                self.convolutions[f"narrow{level}"] = nn.Conv2d(WIDTHS[level + 1], width, 1)
                self.convolutions[f"up{level}"] = nn.Conv2d(width, width, 3, padding=1)
        self.norms = nn.ModuleDict(
            {
                name: nn.BatchNorm2d(cast(nn.Conv2d, each).out_channels)
                for name, each in self.convolutions.items()
                if name != "out"
            }
        )

    @classmethod
    def shipped(cls) -> Self:
        network = cls().fold()
        network.convolutions.load_state_dict(load_file(WEIGHTS))
        return network

    def forward(self, x: Tensor) -> Tensor:
        return wire(x, self._layer, lambda x: F.interpolate(x, scale_factor=2))

    @torch.no_grad()
    def chances(self, features: np.ndarray) -> np.ndarray:
        return self.eval()(torch.from_numpy(features)[None])[0].softmax(0).numpy()

    def fold(self) -> Self:
        """Merges batch norm into the convolutions, which are all that the engine runs."""
        self.eval()
        for name, norm in self.norms.items():
            convolution = cast(nn.Conv2d, self.convolutions[name])
            self.convolutions[name] = fuse_conv_bn_eval(convolution, cast(nn.BatchNorm2d, norm))
        self.norms.clear()
        return self

    def weights(self) -> dict[str, np.ndarray]:
        state = self.fold().convolutions.state_dict()
        return {name: tensor.half().contiguous().numpy() for name, tensor in state.items()}

    def _layer(self, name: str, x: Tensor) -> Tensor:
        x = self.convolutions[name](x)
        if name in self.norms:
            x = self.norms[name](x)
        return x if name == "out" else x.relu_()
