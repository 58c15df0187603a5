"""The diagnostic and risk networks, which differ only in their weights."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from engine.clinical import ClinicalRow, Race
from engine.devices import full_precision
from engine.mri.networks.unet import FEATURES

REGIONS = 5
BLOCKS = 5  # 49 pixels a side become 24, 12, 6, 3 and 1

_ASIAN = (Race.ASIAN, Race.CHINESE, Race.JAPANESE, Race.FILIPINO)


def demographics(age_years: float | None, clinical: ClinicalRow) -> np.ndarray:
    """Age, family history, ethnicity and race. Each answer is weighed against "unknown", which is zeros."""
    relatives, race = clinical.relatives_with_cancer, clinical.race
    family = None if relatives is None else relatives > 0
    race = Race.ASIAN if race in _ASIAN else race if race in (None, Race.WHITE, Race.BLACK) else Race.OTHER
    inputs = [
        *((0, 0) if age_years is None else ((age_years - 50) / 15, 1)),
        *(family is answer for answer in (True, False)),
        *(clinical.hispanic is answer for answer in (True, False)),
        *(race is group for group in (Race.WHITE, Race.BLACK, Race.ASIAN, Race.OTHER)),
    ]
    return np.array(inputs, np.float32)


UNKNOWN_DEMOGRAPHICS = demographics(None, ClinicalRow())


class Classifier(nn.Module):
    """Five convolution blocks that the regions share, then one dense layer over regions and demographics."""

    def __init__(self, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs in (2 * FEATURES, *[width] * (BLOCKS - 1)):
            layers += [
                nn.Conv2d(inputs, width, 3, padding=1),
                nn.ReLU(),
                nn.BatchNorm2d(width),
                nn.MaxPool2d(2),
            ]
        self.blocks = nn.Sequential(*layers)
        self.dense = nn.Linear(REGIONS * width + len(UNKNOWN_DEMOGRAPHICS), 1)
        # An answer that no training woman gave then counts as unknown, and not for a random weight.
        nn.init.zeros_(self.dense.weight[:, REGIONS * width :])

    def forward(self, features: Tensor, demographics: Tensor) -> Tensor:
        """A logit for each breast, from features (n, 5, 32, 49, 49) and demographics (n, 10)."""
        regions = self.blocks(features.flatten(0, 1).contiguous(memory_format=torch.channels_last))
        return self.dense(torch.cat([regions.reshape(len(features), -1), demographics], dim=1))[:, 0]


@torch.inference_mode()
def mean_scores(networks: Sequence[Classifier], features: np.ndarray, demographics: np.ndarray) -> np.ndarray:
    """For each breast, the mean of the networks' sigmoid outputs."""
    inputs = [torch.from_numpy(array).to(networks[0].dense.weight) for array in (features, demographics)]
    with full_precision():
        logits = torch.stack([network(*inputs) for network in networks])
    return logits.double().sigmoid().mean(dim=0).cpu().numpy()
