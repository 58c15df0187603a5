import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.terms import Side
from training.cohort import Outcome
from training.texture.cache import VIEWS_OF
from training.texture.curation import FOLDS, RISK_STRATA, filter_noise, identify_noise
from training.texture.fitting import Job
from training.texture.recipe import Curation

LEFT, RIGHT = VIEWS_OF[Side.LEFT], VIEWS_OF[Side.RIGHT]
RULES = Curation()


def draw_women(count, cancer_share, seed):
    rng = np.random.default_rng(seed)
    outcome = rng.choice(list(Outcome), count, p=[1 - cancer_share, *[cancer_share / 3] * 3])
    sides = np.where(outcome == Outcome.HEALTHY, LEFT | RIGHT, rng.choice([LEFT, RIGHT], count))
    lost_view = (rng.random(count) < 0.1) << rng.integers(4, size=count)
    columns = {"age": rng.integers(50, 58, count), "outcome": outcome, "usable_views": sides & ~lost_view}
    return pd.DataFrame(columns | {"risk": rng.random(count).round(2)}, index=rng.permutation(count) * 3)


def curate(women, filtering, seed=0):
    rng = np.random.default_rng(seed)
    split = filter_noise(women, women["risk"], RULES, rng) if filtering else identify_noise(women, RULES, rng)
    return women.join(split)


def spread(women, strata):
    """The largest difference between two folds' shares of a stratum."""
    counts = (
        women.groupby([*strata, "fold"]).size().unstack(fill_value=0).reindex(columns=FOLDS, fill_value=0)
    )
    return (counts.max(axis=1) - counts.min(axis=1)).max() if len(counts) else 0


cohorts = st.builds(draw_women, st.integers(1, 900), st.sampled_from([0.01, 0.04, 0.5]), st.integers(0, 999))
curated = st.builds(curate, cohorts, st.booleans())
few = settings(max_examples=15)


@few
@given(curated)
def test_a_control_has_her_cases_age_fold_and_views(women):
    matched = women[women["matched_to"] >= 0]
    cases = women.loc[matched["matched_to"]].set_axis(matched.index)
    assert (cases["outcome"] != Outcome.HEALTHY).all()
    assert ((matched["outcome"] == Outcome.HEALTHY) == (matched["matched_to"] != matched.index)).all()
    assert ((matched["age"] - cases["age"]).abs() <= 1).all()
    assert (matched["fold"] == cases["fold"]).all()
    assert (matched["training_views"] == cases["usable_views"]).all()
    assert (matched["training_views"] & ~matched["usable_views"] == 0).all()


@few
@given(curated)
def test_a_case_has_twenty_controls_unless_none_is_left(women):
    controls = women["matched_to"].value_counts() - 1
    free = women[(women["outcome"] == Outcome.HEALTHY) & (women["matched_to"] < 0) & ~women["filtered"]]
    for case in women[(women["outcome"] != Outcome.HEALTHY) & ~women["filtered"]].itertuples():
        fits = ((free["age"] - case.age).abs() <= 1) & (case.usable_views & ~free["usable_views"] == 0)
        count = controls.get(case.Index, 0)
        assert count == 20 or (count < 20 and not fits.any())


@few
@given(curated)
def test_everyone_validates_once_and_the_unmatched_and_filtered_never_train(women):
    assert women["fold"].isin(FOLDS).all()
    assert ((women["training_views"] > 0) == (women["matched_to"] >= 0)).all()
    assert (women.loc[women["filtered"], "training_views"] == 0).all()
    assert spread(women[women["matched_to"] < 0], ["outcome"]) <= 1


@few
@given(curated, st.sampled_from(FOLDS))
def test_no_woman_is_in_a_folds_training_and_validation_both(women, fold):
    job = Job("test", fold, women.assign(file="", fit_for_training=True), None, None, None)
    trained_on, held_out = set(job.training_views["woman"]), set(job.held_out().index)
    assert not trained_on & held_out
    assert trained_on | held_out == set(women.index[(women["matched_to"] >= 0) | (women["fold"] == fold)])


@few
@given(curated)
def test_a_case_and_her_controls_are_trained_on_by_the_cancer_free_side_with_their_own_labels(women):
    views = Job("test", 1, women.assign(file=""), None, None, None).training_views
    hers = women.loc[views["woman"]]
    cancer_free = women.loc[hers["matched_to"], "usable_views"]
    assert (cancer_free.to_numpy() >> views["place"].to_numpy() & 1).all()
    assert list(views["is_cancer"]) == list(hers["outcome"] != Outcome.HEALTHY)


@few
@given(cohorts)
def test_the_first_stage_filters_no_one_and_stratifies_by_group_and_age(women):
    women = curate(women, filtering=False)
    cases = women[women["matched_to"] == women.index]
    assert not women["filtered"].any()
    assert max(spread(cases, ["outcome"]), spread(cases, ["outcome", "age"])) <= 1


@few
@given(cohorts)
def test_the_riskiest_tenth_of_the_healthy_and_the_safest_4_percent_of_each_cancer_group_are_filtered(women):
    for outcome, group in curate(women, filtering=True).groupby("outcome"):
        share, noise = (0.10, group["risk"]) if outcome == Outcome.HEALTHY else (0.04, -group["risk"])
        assert group["filtered"].sum() == round(share * len(group))
        assert not noise[group["filtered"]].min() < noise[~group["filtered"]].max()


@few
@given(cohorts)
def test_the_second_stage_stratifies_by_reference_risk_and_age(women):
    women = curate(women.assign(risk=np.random.default_rng(0).random(len(women))), filtering=True)
    women["stratum"] = women.groupby("outcome")["risk"].transform(
        lambda risk: (risk.rank() - 1) * RISK_STRATA // len(risk)
    )
    cases = women[women["matched_to"] == women.index]
    assert max(spread(cases, ["outcome", "stratum"]), spread(cases, ["outcome", "stratum", "age"])) <= 1
    assert spread(women[women["matched_to"] < 0], ["outcome", "stratum"]) <= 1


def test_the_seed_decides_the_draw():
    women = draw_women(500, 0.03, 0)
    assert curate(women, True, seed=1).equals(curate(women, True, seed=1))
    assert not curate(women, True, seed=1)["matched_to"].equals(curate(women, True, seed=2)["matched_to"])
