"""The tissue network in torch, for fitting."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from engine.mammography.tissue_network import LEVELS, wire

WIDTHS = (16, 32, 48, 64)


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        last = WIDTHS[-1]
        self.layers = nn.ModuleDict(
            {
                "context": _block(last, last, 1),
                "bottom": _block(last, last),
                "out": nn.Conv2d(WIDTHS[0], 3, 1),
            }
        )
        for level, (before, width) in enumerate(zip((6, *WIDTHS), WIDTHS, strict=False)):
            self.layers[f"down{level}"] = _block(before, width, stride=2)
            self.layers[f"refine{level}"] = _block(width, width)
            if level < LEVELS - 1:
                self.layers[f"narrow{level}"] = _block(WIDTHS[level + 1], width, 1)
                self.layers[f"up{level}"] = _block(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return wire(x, lambda name, x: self.layers[name](x), lambda x: F.interpolate(x, scale_factor=2))

    @torch.no_grad()
    def chances(self, features: np.ndarray) -> np.ndarray:
        return self.eval()(torch.from_numpy(features)[None])[0].softmax(0).numpy()

    def folded(self) -> dict[str, np.ndarray]:
        """Weights for the engine, with batch norm folded into the convolutions."""
        self.eval()
        return {
            f"{name}.{part}": tensor.detach().half().contiguous().numpy()
            for name, layer in self.layers.items()
            for part, tensor in (
                fuse_conv_bn_eval(layer[0], layer[1]) if isinstance(layer, nn.Sequential) else layer
            ).named_parameters()
        }


def _block(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))
