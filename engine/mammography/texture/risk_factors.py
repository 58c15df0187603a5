"""The paper's small network that joins texture with age, clips and percent density."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

WIDTH = 16  # the paper gives three layers and no widths
AGE_MARGIN_YEARS = 2


def risk_factors(
    *, texture: ArrayLike, age_years: ArrayLike, clips: ArrayLike, percent_density: ArrayLike
) -> Tensor:
    """The network's (n, 4) input, from one woman's values or from a column of each."""
    return torch.from_numpy(np.column_stack([texture, age_years, clips, percent_density])).float()


class RiskFactorNetwork(nn.Module):
    centre: Tensor
    scale: Tensor
    age_range_years: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(4))
        self.register_buffer("scale", torch.ones(4))
        self.register_buffer("age_range_years", torch.full((2,), torch.nan))
        self.layers = nn.Sequential(
            nn.Linear(4, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1)
        )

    def adapt_to(self, factors: Tensor) -> None:
        """Before fitting: take each input's scale, and the ages, from the training women."""
        deviation = factors.std(0)
        self.centre = factors.mean(0)
        # An input that never varied taught the network nothing, so it is given no say.
        self.scale = deviation.where(deviation > 0, torch.inf)
        self.age_range_years = torch.stack(factors[:, 1].aminmax())

    def covers(self, age_years: float) -> bool:
        """Whether women of about this age were among those it was fitted on."""
        youngest, oldest = self.age_range_years.tolist()
        return bool(youngest - AGE_MARGIN_YEARS <= age_years <= oldest + AGE_MARGIN_YEARS)

    def forward(self, factors: Tensor) -> Tensor:
        """(n,) logits."""
        return self.layers((factors - self.centre) / self.scale)[:, 0]
