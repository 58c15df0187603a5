"""Whatever tells the outcome and shows in the images, a network learns in place of risk."""

import pandas as pd
from scipy.stats import fisher_exact

from training.cohort import Outcome

LEAST_ODDS_RATIO = 1.5
FALSE_ALARM_RATE = 0.01  # for each trait


def find_leaks(women: pd.DataFrame) -> list[str]:
    """A warning for each device, number of views or year whose share of cancers is unlike the rest's."""
    traits = {
        "device": women["device"],
        "number of views": women["views"].map(int.bit_count),
        "exam year": women["year"],
    }
    cancer = women["outcome"] != Outcome.HEALTHY
    warnings = []
    for trait, values in traits.items():
        counts = cancer.groupby(values).agg(["sum", "size"])
        # Of two values, each is the other's rest.
        for value, cancers, size in (counts if len(counts) > 2 else counts[1:]).itertuples():
            other_cancers, others = cancer.sum() - cancers, len(women) - size
            odds_ratio, p = fisher_exact([[cancers, size - cancers], [other_cancers, others - other_cancers]])
            if (
                p * len(counts) < FALSE_ALARM_RATE
                and not 1 / LEAST_ODDS_RATIO < odds_ratio < LEAST_ODDS_RATIO
            ):
                warnings.append(
                    f"The {trait} predicts the outcome: {cancers / size:.1%} of the {size:,} women "
                    f"with {value} have a cancer, and {other_cancers / others:.1%} of the others."
                )
    return warnings
