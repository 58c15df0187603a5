"""Fitting the network that joins texture with age, clips and density (Lauritzen et al., series D)."""

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from engine.mammography.texture.risk_factors import RiskFactorNetwork, risk_factors
from training.checkpoints import seeded
from training.cohort import Outcome

STEPS, LEARNING_RATE = 300, 0.01
LEAST_IN_EACH_CLASS = 10


def factors_of(women: pd.DataFrame, texture: pd.Series) -> Tensor:
    return risk_factors(
        texture=texture[women.index],
        age_years=women["age"],
        clips=women["clips"],
        percent_density=women["percent_density"],
    )


def fit_risk_factors(women: pd.DataFrame, out_of_fold: pd.Series, seed: int) -> RiskFactorNetwork | None:
    """None when the table tells the clips of too few women.

    It sees the whole cohort by its weights, not the matched sets, in which age says nothing. The paper
    gives no recipe: cancers and healthy women weigh alike in all, under a standard normal prior.
    """
    known = women[women["clips"].notna()]
    is_cancer = known["outcome"] != Outcome.HEALTHY
    rarer_class = min(is_cancer.sum(), (~is_cancer).sum())
    if rarer_class < LEAST_IN_EACH_CLASS:
        return None
    weights = rarer_class * known["weight"] / known["weight"].groupby(is_cancer).transform("sum")
    labels, weights = (
        torch.tensor(column.to_numpy(), dtype=torch.float32) for column in (is_cancer, weights)
    )
    factors = factors_of(known, out_of_fold)

    seeded(seed, "risk factors")
    network = RiskFactorNetwork()
    network.adapt_to(factors)
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, weight_decay=1.0, fused=True)
    for _ in range(STEPS):
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(network(factors), labels, weights, reduction="sum").backward()
        optimiser.step()
    return network.eval().requires_grad_(False)
