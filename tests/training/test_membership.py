import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.bundle import CohortSummary
from training.membership import FALSE_MATCH_ONE_IN, may_have_seen, summarize_cohort


def trained_on(women, aliases=()):
    summary = summarize_cohort(women, aliases=aliases, cancers=0, phantom=False)
    return CohortSummary.model_validate_json(summary.model_dump_json())


@given(st.lists(st.text(min_size=1).filter(str.strip)))
def test_no_training_woman_is_ever_missed(women):
    assert may_have_seen(trained_on(women).membership, women).all()


@pytest.mark.parametrize(
    "spelling", ["0102031234", "102031234", " 010203 1234", "102031234.0", "mrn/77", "1.2.3"]
)
def test_a_woman_is_found_under_another_spelling_or_an_alias(spelling):
    assert may_have_seen(trained_on(["010203-1234"], ["MRN77", "1.2.3"]).membership, [spelling]).all()


def test_a_missing_id_matches_nobody():
    assert not may_have_seen(trained_on(["0", "-"], [""]).membership, [""]).any()


def test_trying_every_id_gives_mostly_strangers():
    summary = trained_on([f"P{number}" for number in range(100)] * 2)
    strangers = may_have_seen(summary.membership, (f"P{number}" for number in range(100, 100_000)))
    assert summary.women == 100
    assert strangers.mean() == pytest.approx(1 / FALSE_MATCH_ONE_IN, rel=0.25)


def test_two_cards_of_the_same_women_cannot_be_compared():
    women = [f"P{number}" for number in range(100)]
    assert trained_on(women).membership.filled != trained_on(women).membership.filled
