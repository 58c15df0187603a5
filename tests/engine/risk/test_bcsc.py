import csv

import pytest

from engine.risk import bcsc
from engine.terms import Category, Population

ANSWERS = {"yes": True, "no": False, "unknown": None}


def cases(path):
    with path.open() as file:
        for row in csv.DictReader(file):
            factors = {
                "relative_with_cancer": ANSWERS[row["first_degree_relative"]],
                "biopsy": ANSWERS[row["biopsy"]],
            }
            yield row, Category(row["density"]), factors


def test_the_worked_examples_are_matched(shared):
    examples = list(cases(shared / "reference" / "bcsc2008_examples.csv"))
    assert examples
    for row, category, factors in examples:
        age, group = int(row["age"]), Population(row["group"])
        assert 100 * bcsc.average_risk(age, group) == pytest.approx(
            float(row["average_risk_5y_pct"]), abs=1e-6
        )
        risk = bcsc.five_year_risk(age, category, group, **factors)
        assert 100 * risk == pytest.approx(float(row["risk_5y_pct"]), abs=1e-6)


def test_the_published_table_is_matched_within_a_quarter_point(shared):
    table = list(cases(shared / "reference" / "bcsc2008_published_table5.csv"))
    assert len(table) == 32
    for row, category, factors in table:
        risk = bcsc.five_year_risk(int(row["age_from"]) + 2, category, Population.WHITE, **factors)
        assert 100 * risk == pytest.approx(float(row["risk_5y_pct"]), abs=0.25)


@pytest.mark.parametrize(
    ("age", "expected_pct"), [(64, [0.834, 1.734, 2.689, 3.489]), (65, [1.279, 1.946, 2.702, 2.822])]
)
def test_the_multipliers_change_at_65(age, expected_pct):
    risks = [100 * bcsc.five_year_risk(age, category, Population.WHITE) for category in Category]
    assert risks == pytest.approx(expected_pct, abs=5e-4)
