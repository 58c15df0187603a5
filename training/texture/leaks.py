"""Whatever tells the outcome and shows in the images, a network learns in place of risk."""

import pandas as pd
from scipy.stats import fisher_exact

from training.cohort import Outcome

LEAST_ODDS_RATIO = 1.5
FALSE_ALARM_RATE = 0.01  # for each trait


def find_leaks(women: pd.DataFrame) -> list[str]:
    """A warning when one device, number of views or year has a share of cancers unlike the rest's."""
    traits = {
        "device": women["device"],
        "number of views": women["views"].map(int.bit_count),
        "exam year": women["year"],
    }
    cancer, warnings = women["outcome"] != Outcome.HEALTHY, []
    for trait, values in traits.items():
        if odd := _odd_values(values, cancer):
            among = values == odd[0]
            warnings.append(
                f"The {trait} predicts the outcome: {cancer[among].mean():.1%} of the {among.sum():,} women "
                f"with {odd[0]} have a cancer, and {cancer[~among].mean():.1%} of the others."
            )
    return warnings


def _odd_values(values: pd.Series, cancer: pd.Series) -> list[object]:
    """The values whose odds of cancer differ much from the rest's, and not by chance: the surest first."""
    counts = cancer.groupby(values).agg(["sum", "size"])
    odd = {}
    for value, cancers, size in counts.itertuples():
        other_cancers, others = cancer.sum() - cancers, len(cancer) - size
        odds_ratio, p = fisher_exact([[cancers, size - cancers], [other_cancers, others - other_cancers]])
        if p * len(counts) < FALSE_ALARM_RATE and not 1 / LEAST_ODDS_RATIO < odds_ratio < LEAST_ODDS_RATIO:
            odd[value] = p
    return sorted(odd, key=odd.__getitem__)
