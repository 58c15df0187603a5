import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.risk import gail


def history_of(row):
    def answer(name):
        return None if float(row[name]) == 99 else float(row[name])

    return gail.History(
        group=gail.Group(int(row["race"])),
        biopsies=answer("biopsies"),
        hyperplasia={0: False, 1: True, None: None}[answer("hyperplasia")],
        menarche_age_years=answer("menarche"),
        first_birth_age_years=gail.NO_BIRTHS if answer("first_birth") == 98 else answer("first_birth"),
        relatives=answer("relatives"),
    )


@pytest.mark.parametrize(
    ("name", "count", "tolerance"),
    [
        ("gail_examples_26", 26, {"rel": 1e-9}),
        ("gail_cases_bcra", 342, {"rel": 1e-9}),
        ("gail_cases_nci", 660, {"rel": 1e-9}),
        ("gail_cases_website", 56, {"abs": 0.05}),
    ],
)
def test_every_reference_case_is_matched_or_refused(shared, name, count, tolerance):
    with (shared / "reference" / f"{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == count
    for row in rows:
        ages = float(row["age_start"]), float(row["age_end"])
        if row["valid"] == "0":
            with pytest.raises((ValueError, KeyError)):
                gail.absolute_risk(history_of(row), *ages)
            continue
        history = history_of(row)
        assert 100 * gail.absolute_risk(history, *ages) == pytest.approx(float(row["risk_pct"]), **tolerance)
        if row["average_risk_pct"]:
            average = 100 * gail.average_risk(history.group, *ages)
            assert average == pytest.approx(float(row["average_risk_pct"]), **tolerance)


def history(group=gail.Group.WHITE):
    return gail.History(
        group=group,
        biopsies=1,
        hyperplasia=False,
        menarche_age_years=12,
        first_birth_age_years=25,
        relatives=1,
    )


def test_a_worked_example():
    assert gail.relative_risks(history()) == pytest.approx((4.780935, 3.584410), abs=1e-6)
    assert gail.absolute_risk(history(), 45, 55) == pytest.approx(0.04701199, abs=1e-8)
    assert gail.average_risk(gail.Group.WHITE, 45, 55) == pytest.approx(0.02230382, abs=1e-8)


@given(st.sampled_from(gail.Group), st.floats(25, 80), st.floats(0.1, 5), st.floats(0.1, 5))
def test_risk_grows_with_the_horizon_and_stays_a_probability(group, start, years, more):
    shorter = gail.absolute_risk(history(group), start, start + years)
    assert 0 <= shorter <= gail.absolute_risk(history(group), start, start + years + more) < 1
