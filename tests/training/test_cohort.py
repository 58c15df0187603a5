import pandas as pd
import pytest

from engine import cells
from engine.errors import InputError
from engine.tables import Column
from training.cohort import Outcome, read_cohort

HEALTHY = {"exam_date": "2015-03-10", "age": 55, "recalled": "no", "diagnosis_date": ""}
HEALTHY |= {"diagnosis_side": "", "follow_up_end": "2021-03-10"}


@pytest.fixture
def cohort_of(tmp_path):
    def read(*changes, without=(), **options):
        rows = [{"patient_id": f"w{number}"} | HEALTHY | change for number, change in enumerate(changes)]
        pd.DataFrame(rows).drop(columns=list(without)).to_csv(tmp_path / "cohort.csv", index=False)
        return read_cohort(tmp_path / "cohort.csv", **options)

    return read


@pytest.mark.parametrize(
    ("recalled", "diagnosed", "outcome"),
    [
        ("yes", "", Outcome.HEALTHY),
        ("yes", "2015-03-10", Outcome.SCREEN_DETECTED),
        ("yes", "2015-09-10", Outcome.SCREEN_DETECTED),
        ("yes", "2015-09-11", Outcome.INTERVAL),
        ("no", "2015-04-01", Outcome.INTERVAL),
        ("", "2017-03-09", Outcome.INTERVAL),
        ("yes", "2017-03-10", Outcome.LONG_TERM),
    ],
)
def test_the_outcome_follows_from_recall_and_calendar_months(cohort_of, recalled, diagnosed, outcome):
    exams = cohort_of({"recalled": recalled, "diagnosis_date": diagnosed}).exams
    assert list(exams["outcome"]) == [outcome]
    assert exams["exclusion"].isna().all()


def test_follow_up_ends_at_the_diagnosis(cohort_of):
    exams = cohort_of({}, {"diagnosis_date": "2018-03-10"}).exams
    assert list(exams["follow_up_years"]) == pytest.approx([6, 3], abs=0.01)


def test_a_diagnosis_on_one_row_holds_for_all_of_her_exams(cohort_of):
    diagnosed = {"recalled": "yes", "diagnosis_date": "2018-04-01", "diagnosis_side": "L"}
    exams = cohort_of(
        {"patient_id": "a"},
        {"patient_id": "a", "exam_date": "2018-03-10"} | diagnosed,
        {"patient_id": "a", "exam_date": "2020-03-10"},
    ).exams
    assert list(exams["outcome"][:2]) == [Outcome.LONG_TERM, Outcome.SCREEN_DETECTED]
    assert set(exams["diagnosis_side"]) == {"left"}
    assert exams["exclusion"].dropna().to_dict() == {4: "earlier breast cancer"}


@pytest.mark.parametrize(
    ("diagnosed", "exclusion"),
    [("", {2: "a later row tells of a cancer with no date"}), ("2017-06-01", {})],
)
def test_a_cancer_known_only_from_a_later_row_leaves_no_exam_healthy(cohort_of, diagnosed, exclusion):
    exams = cohort_of(
        {"patient_id": "a", "earlier_cancer": "no", "diagnosis_date": diagnosed},
        {"patient_id": "a", "earlier_cancer": "yes", "exam_date": "2019-03-10"},
    ).exams
    assert exams["exclusion"].dropna().to_dict() == exclusion | {3: "earlier breast cancer"}


@pytest.mark.parametrize(("first", "later"), [("007", "7"), ("ab1", "AB1")])
def test_an_id_without_its_leading_zeros_or_in_another_case_is_the_same_woman(cohort_of, first, later):
    diagnosed = {"exam_date": "2018-03-10", "diagnosis_date": "2019-03-10"}
    exams = cohort_of({"patient_id": first}, {"patient_id": later} | diagnosed).exams
    assert list(exams["outcome"]) == [Outcome.LONG_TERM, Outcome.INTERVAL]


def test_age_is_in_completed_years(cohort_of):
    rows = [{"age": "", "birth_date": born} for born in ("1960-03-10", "1960-03-11")]
    assert list(cohort_of(*rows, {"age": 61.9}).exams["age"]) == [55, 54, 61]


def test_clips_with_no_side_may_be_in_either_breast(cohort_of):
    exams = cohort_of(*({"clips": clips} for clips in ("no", "R", "yes", ""))).exams
    assert list(exams["clips"]) == [False, True, True, pd.NA]
    assert list(exams["clips_left"]) == [False, False, True, False]
    assert list(exams["clips_right"]) == [False, True, True, False]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"age": ""}, "neither age"),
        ({"age": 5}, "age is '5'"),
        ({"birth_date": "1940-01-01"}, "disagree"),
        ({"age": "", "birth_date": "2060-01-01"}, "outside"),
        ({"follow_up_end": ""}, "follow_up_end"),
        ({"follow_up_end": "2014-01-01"}, "before exam_date"),
        ({"diagnosis_date": "2022-01-01"}, "after follow_up_end"),
        ({"diagnosis_date": "unknown"}, "diagnosis_date is 'unknown'"),
        ({"diagnosis_side": "left"}, "no diagnosis_date"),
        ({"diagnosis_date": "2015-04-01", "recalled": ""}, "recalled is needed"),
    ],
)
def test_a_bad_row_is_named_by_line_and_takes_her_other_exams_with_it(cohort_of, change, named):
    cohort = cohort_of({}, change, {"patient_id": "w1", "exam_date": "2013-01-01"})
    (problem,) = cohort.problems
    assert problem.line == 3
    assert named in problem.message
    assert list(cohort.exams.index) == [2, 4]
    assert list(cohort.exams["exclusion"].notna()) == [False, True]


def test_one_study_on_two_lines_is_bad_on_both(cohort_of):
    cohort = cohort_of({"study_uid": "1.2"}, {"study_uid": "1.2"}, {"study_uid": "1.3"})
    assert [problem.line for problem in cohort.problems] == [2, 3]


def test_a_table_with_only_bad_rows_is_an_empty_cohort(cohort_of):
    cohort = cohort_of({"age": "old"})
    assert (len(cohort.exams), cohort.bad_rows) == (0, 1)


def test_a_table_without_diagnoses_is_refused_rather_than_read_as_healthy(cohort_of):
    with pytest.raises(InputError, match="no column diagnosis_date"):
        cohort_of({}, without=["diagnosis_date"])


def test_other_columns_come_along(cohort_of):
    exams = cohort_of({"gail": 0.25}, other_columns={"gail": Column(cells.NUMBER)}).exams
    assert exams.loc[2, ["gail", "weight"]].tolist() == [0.25, 1]
