"""Which women serve which stage. A woman has one part in the whole run."""

from enum import StrEnum

import numpy as np
import pandas as pd

from training.checkpoints import seeded
from training.mri.recipe import Recipe


class Part(StrEnum):
    DEVELOPMENT = "development"  # trains the segmenter and the diagnostic network
    VALIDATION = "validation"  # tests those two
    RISK = "risk"


def split(breasts: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    """The rows that have a label for their woman's `part`, with that part and, for risk, her `fold`."""
    labelled = breasts["diagnosis"].notna() | breasts["outline"].notna()
    cancer = (breasts["diagnosis"] == 1) | breasts["outline"].notna()
    women = (
        breasts.assign(cancer=cancer, labelled=labelled)
        .groupby("woman")[["risk", "cancer", "labelled"]]
        .max()
    )
    women = women.iloc[seeded(recipe.seed, "split").permutation(len(women))]

    # Equal shares of those who stay healthy and those who do not keep the screening cohort's prevalence.
    for_risk = women.loc[_share(women["risk"].dropna(), recipe.split.risk_share)].sort_values(
        "risk", kind="stable"
    )
    others = women[women["labelled"]].drop(for_risk.index, errors="ignore")
    part = pd.Series(Part.DEVELOPMENT, women.index, object)
    part[_share(others["cancer"], recipe.split.validation_share)] = Part.VALIDATION
    part[for_risk.index] = Part.RISK
    fold = pd.Series(np.arange(len(for_risk)) % recipe.risk.folds, for_risk.index)

    rows = breasts.assign(part=breasts["woman"].map(part), fold=breasts["woman"].map(fold).astype("Int64"))
    return rows[np.where(rows["part"] == Part.RISK, rows["risk"].notna(), labelled)]


def _share(strata: pd.Series, share: float) -> pd.Index:
    """The first women of each stratum."""
    groups = strata.groupby(strata)
    return strata.index[groups.cumcount() + 0.5 <= share * groups.transform("size")]
