import pytest

from engine.clinical import ClinicalRow, Race
from engine.risk.estimate import estimate_risk
from engine.study import Patient
from engine.terms import Category, Population

HISTORY = {
    "race": Race.WHITE,
    "biopsies": 0,
    "relatives_with_cancer": 1,
    "menarche_age_years": 12,
    "has_given_birth": False,
}


def risk_of(age=50, sex="F", site=None, is_screening=True, **row):
    patient = Patient(id="1", name="", sex=sex, birth_date=None, age_years=age)
    plausible = (Category.B, Category.C, Category.D)
    return estimate_risk(
        patient, ClinicalRow(**row), Category.C, plausible, is_screening=is_screening, site_population=site
    )


def test_no_baseline_is_assumed():
    risk = risk_of()
    assert risk.relative.value == pytest.approx(1.166, abs=1e-3)
    assert risk.five_year is None
    assert "population is not known" in risk.notes[0]


def test_a_risk_from_our_own_category_comes_with_its_range_and_the_average():
    figure = risk_of(site=Population.WHITE).five_year
    assert (figure.value, *figure.range, figure.average) == pytest.approx(
        (0.01463, 0.00943, 0.01898, 0.01247), abs=1e-5
    )


def test_the_radiologists_category_wins_and_needs_no_range():
    risk = risk_of(site=Population.WHITE, density_category=Category.A)
    assert (risk.category, risk.category_from_radiologist) == (Category.A, True)
    assert risk.five_year.value == pytest.approx(0.00454, abs=1e-5)
    assert risk.five_year.range is None


def test_her_own_group_comes_before_the_sites():
    assert (
        risk_of(site=Population.WHITE, race=Race.CHINESE).five_year
        == risk_of(site=Population.ASIAN).five_year
    )
    assert risk_of(race=Race.WHITE, hispanic=True).five_year == risk_of(site=Population.HISPANIC).five_year
    assert risk_of(site=Population.WHITE, race=Race.NATIVE_AMERICAN).five_year is None
    assert risk_of(site=Population.HISPANIC, hispanic=False).five_year is None


@pytest.mark.parametrize(
    ("case", "why"),
    [
        ({"sex": "M"}, "for women"),
        ({"age": None}, "her age"),
        ({"age": 34}, "start at age 35"),
        ({"earlier_cancer": True}, "has had breast cancer"),
        ({"known_cancer": True}, "has had breast cancer"),
        ({"unreadable": True}, "faulty"),
        ({"is_screening": False}, "diagnostic images"),
    ],
)
def test_outside_the_models_population_there_is_a_reason_and_no_number(case, why):
    risk = risk_of(site=Population.WHITE, **HISTORY, **case)
    assert (risk.relative, risk.five_year, risk.gail_five_year, risk.gail_lifetime) == (None,) * 4
    assert why in risk.notes[0]


def test_from_75_there_is_no_absolute_bcsc_risk():
    assert risk_of(age=74, site=Population.WHITE).five_year
    assert risk_of(age=75, site=Population.WHITE).five_year is None


def test_gail_is_given_with_a_full_history():
    risk = risk_of(**HISTORY, atypical_hyperplasia=False)
    assert risk.gail_five_year.average < risk.gail_five_year.value < risk.gail_lifetime.value


@pytest.mark.parametrize("missing", HISTORY)
def test_gail_never_scores_an_unknown_answer_as_low_risk(missing):
    risk = risk_of(**HISTORY | {missing: None})
    assert risk.gail_five_year is None
    assert any(note.startswith("No Gail risk") for note in risk.notes)


def test_an_impossible_history_gets_no_gail_risk():
    risk = risk_of(age=40, **HISTORY | {"has_given_birth": True, "first_birth_age_years": 44})
    assert risk.gail_five_year is None
    assert "first birth" in risk.notes[-1]


def test_birads_6_is_a_cancer():
    risk = risk_of(birads_right=6, **HISTORY)
    assert (risk.relative, risk.five_year, risk.gail_five_year) == (None, None, None)


@pytest.mark.parametrize("answer", [{"first_birth_age_years": 35}, {"atypical_hyperplasia": True}])
def test_answers_that_cannot_all_be_true_give_no_gail_risk(answer):
    risk = risk_of(**HISTORY, **answer)
    assert risk.gail_five_year is None
    assert "but no" in risk.notes[-1]
