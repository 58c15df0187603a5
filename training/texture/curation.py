"""The two stages that make case-control folds of a cohort (Lauritzen et al., 3.2).

Both take a frame of women with `age`, `outcome` and `usable_views` (a bit for each view that may be trained
on: for a cancer, those of the other breast), and give a frame with the same index and these columns:

    fold            the network that validates on all her views, and never trains on her
    matched_to      the index of her case (her own, for a case); -1 when she is in no matched set
    training_views  the views that the other networks train on; none when she is in no matched set
    filtered        whether her reference risk kept her out of matching
"""

from collections import defaultdict

import numpy as np
import pandas as pd

from engine.mammography.texture.card import NETWORK_WEIGHTS
from training.cohort import Outcome
from training.texture.recipe import Curation

FOLDS = range(1, len(NETWORK_WEIGHTS) + 1)
RISK_STRATA = 5


def identify_noise(women: pd.DataFrame, rules: Curation, rng: np.random.Generator) -> pd.DataFrame:
    """The folds of the reference model: matched sets by cancer group and age, the others at random."""
    women = women.assign(filtered=False)
    return _split(women, rules, rng, case_strata=["outcome", "age"], other_strata=["outcome"])


def filter_noise(
    women: pd.DataFrame, reference_risk: pd.Series, rules: Curation, rng: np.random.Generator
) -> pd.DataFrame:
    """The folds of the ensemble: without the noisiest women, and stratified by reference risk too."""
    by_group = reference_risk.sample(frac=1, random_state=rng).groupby(women["outcome"], observed=True)
    rank, size = by_group.rank(method="first")[women.index], by_group.transform("size")[women.index]
    filtered = np.where(
        women["outcome"] == Outcome.HEALTHY,
        rank > size - np.round(size * rules.healthy_filtered),
        rank <= np.round(size * rules.cancers_filtered),
    )
    women = women.assign(filtered=filtered, rank=rank, risk_stratum=(rank - 1) * RISK_STRATA // size)
    return _split(
        women, rules, rng, case_strata=["outcome", "risk_stratum", "age"], other_strata=["outcome", "rank"]
    )


def _split(
    women: pd.DataFrame,
    rules: Curation,
    rng: np.random.Generator,
    case_strata: list[str],
    other_strata: list[str],
) -> pd.DataFrame:
    case_of = _match(women[~women["filtered"]], rules, rng)
    cases, others = women.loc[case_of.unique()], women.drop(case_of.index)
    case_folds = _deal(cases, case_strata, rng)
    folds = pd.concat([case_of.map(case_folds), _deal(others, other_strata, rng)])
    return pd.DataFrame(
        {
            "fold": folds[women.index],
            "matched_to": case_of.reindex(women.index, fill_value=-1),
            "training_views": case_of.map(cases["usable_views"]).reindex(women.index, fill_value=0),
            "filtered": women["filtered"],
        }
    ).astype({"fold": int, "training_views": int})


def _match(women: pd.DataFrame, rules: Curation, rng: np.random.Generator) -> pd.Series:
    """The case of each matched woman. Cases draw in turns, so all go short alike when controls are few."""
    shuffled = women.sample(frac=1, random_state=rng)
    healthy = shuffled["outcome"] == Outcome.HEALTHY
    pools = defaultdict(list)
    for woman, age, views in shuffled.loc[healthy, ["age", "usable_views"]].itertuples():
        pools[age, views].append(woman)
    pools_of = {
        case: [
            pool
            for (age, views), pool in pools.items()
            if abs(age - case_age) <= rules.age_difference_years and views & case_views == case_views
        ]
        for case, case_age, case_views in shuffled.loc[~healthy, ["age", "usable_views"]].itertuples()
        if case_views
    }
    case_of = {}
    for _ in range(rules.controls_per_cancer):
        for case, its_pools in pools_of.items():
            if pool := _draw_pool(its_pools, rng):
                case_of[case] = case_of[pool.pop()] = case
    return pd.Series(case_of, dtype=int)


def _draw_pool(pools: list[list[int]], rng: np.random.Generator) -> list[int] | None:
    """One of the pools, with every woman left in them equally likely to be next."""
    place = rng.random() * sum(map(len, pools))
    for pool in pools:
        if (place := place - len(pool)) < 0:
            return pool
    return None


def _deal(women: pd.DataFrame, strata: list[str], rng: np.random.Generator) -> pd.Series:
    """Deal the women out like sorted cards: in each stratum, the folds' shares differ by at most one."""
    order = women[strata].sample(frac=1, random_state=rng).sort_values(strata, kind="stable").index
    return pd.Series(rng.permutation(FOLDS)[np.arange(len(order)) % len(FOLDS)], order)
