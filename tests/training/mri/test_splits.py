import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from training.mri.recipe import Recipe
from training.mri.splits import Part, split


def breasts(women, seed=0):
    """Four rows for each woman, with every mixture of labels."""
    rng = np.random.default_rng(seed)
    draw = lambda *odds: rng.choice([0, 1, np.nan], 4 * women, p=odds)  # noqa: E731
    rows = pd.DataFrame({"diagnosis": draw(0.5, 0.1, 0.4), "risk": draw(0.3, 0.02, 0.68)})
    return rows.assign(
        woman=(rows.index // 4).astype(str), outline=np.where(rows["diagnosis"] == 1, "file", None)
    )


@settings(max_examples=20)
@given(st.integers(0, 60), st.integers(0, 99))
def test_a_woman_has_one_part_and_one_fold_whatever_the_order_of_rows(women, seed):
    rows = breasts(women, seed)
    parts = split(rows, Recipe(seed=seed))
    assert (parts.groupby("woman")[["part", "fold"]].nunique(dropna=False) == 1).all(axis=None)
    assert parts["fold"].notna().equals(parts["part"] == Part.RISK)
    assert split(rows[::-1], Recipe(seed=seed))[::-1].equals(parts)


def test_parts_have_their_shares_and_folds_share_the_cancers():
    rows = breasts(2000)
    parts = split(rows, Recipe())
    outcomes = rows.groupby("woman")["risk"].max().value_counts()
    folds = parts.groupby(["fold", "woman"])["risk"].max().groupby("fold").value_counts().unstack()
    assert np.abs(folds - 0.75 * outcomes / 5).max(axis=None) <= 1
    women = parts.groupby("part")["woman"].nunique()
    assert abs(women[Part.VALIDATION] - women[Part.DEVELOPMENT] / 9) <= 1.5
