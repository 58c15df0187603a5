"""The paper's network (Lauritzen et al., figure 3), written plainly: what is trained, and the reference."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FEATURES = 512


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend(
                [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
            )

    def forward(self, x: Tensor) -> Tensor:
        inner = F.relu(self.bn1(self.conv1(x)), inplace=True)
        return F.relu(self.bn2(self.conv2(inner)) + self.downsample(x), inplace=True)


class ResNet18(nn.Module):
    """The encoder of He et al., with the parameter names of timm and torchvision."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(Block(64, 64), Block(64, 64))
        self.layer2 = nn.Sequential(Block(64, 128, stride=2), Block(128, 128))
        self.layer3 = nn.Sequential(Block(128, 256, stride=2), Block(256, 256))
        self.layer4 = nn.Sequential(Block(256, FEATURES, stride=2), Block(FEATURES, FEATURES))

    @property
    def blocks(self) -> list[Block]:
        return [module for module in self.modules() if isinstance(module, Block)]

    def forward(self, images: Tensor) -> Tensor:
        """(n, 3, rows, columns) to (n, 512) pooled features."""
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(images)), inplace=True), 3, stride=2, padding=1)
        return self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3))

    def load_pretrained(self, weights: Mapping[str, Tensor]) -> None:
        """Take an ImageNet classifier's weights, less its last layer."""
        self.load_state_dict({name: value for name, value in weights.items() if not name.startswith("fc.")})


class TextureNetwork(nn.Module):
    """One member of the ensemble. Views are (n, rows, columns), standardised, with a background of 0."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = ResNet18()
        self.head = nn.Sequential(
            nn.Dropout(0.5),
            nn.BatchNorm1d(FEATURES),
            nn.Linear(FEATURES, FEATURES),
            nn.ReLU(),
            nn.Dropout(0.25),
            nn.BatchNorm1d(FEATURES),
            nn.Linear(FEATURES, 1),
            nn.Flatten(0),
        )

    @classmethod
    def restored(cls, weights: Mapping[str, Tensor]) -> "TextureNetwork":
        """The network with these weights, ready for inference."""
        with torch.device("meta"):
            network = cls()
        network.load_state_dict(weights, assign=True)
        return network.eval().requires_grad_(False)

    @property
    def is_fitted(self) -> bool:
        """Whether the head has ever been shown a training batch."""
        return bool(self.head.get_buffer("1.num_batches_tracked"))

    def features(self, views: Tensor) -> Tensor:
        return self.encoder(views[:, None].expand(-1, 3, -1, -1))

    def forward(self, views: Tensor) -> Tensor:
        """(n,) logits."""
        return self.head(self.features(views))
