import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.errors import InputError
from training.mri.cohort import read_cohort

HEADER = "patient_id,side,exam_date,birads,biopsy_result,biopsy_date,follow_up_end,outline,implant"


def cohort_of(folder, *lines):
    (folder / "cohort.csv").write_text("\n".join([HEADER, *lines]))
    return read_cohort(folder / "cohort.csv")


def labels(folder, *exams):
    """Diagnosis and risk of one breast's first exam."""
    cohort = cohort_of(folder, *(f"A,left,{exam}" for exam in exams))
    assert not cohort.problems
    return tuple(
        None if np.isnan(label) else label for label in cohort.breasts[["diagnosis", "risk"]].iloc[0]
    )


HISTORIES = {
    "malignant by biopsy": (["2020-01-10,4,malignant,2020-01-20"], (1, None)),
    "a late biopsy of a suspicious finding": (["2020-01-10,5,malignant,2020-06-20"], (1, None)),
    "a biopsy on the day of the exam": (["2020-01-10,5,malignant,2020-01-10"], (1, None)),
    "two years without cancer": (["2020-01-10,1,,,2022-01-10"], (0, None)),
    "a day short of two years": (["2020-01-10,1,,,2022-01-09"], (None, None)),
    "a benign biopsy needs two years too": (["2020-01-10,4,benign,2020-01-20,2021-01-01"], (None, None)),
    "a later clear exam is follow-up": (["2020-01-10,4,benign,2020-01-20", "2022-02-01,2"], (0, None)),
    "a later open exam is not": (["2020-01-10,2", "2022-02-01,4"], (None, None)),
    "BI-RADS 0 is left out": (["2020-01-10,0,malignant,2020-01-20"], (None, None)),
    "BI-RADS 6 is left out": (["2020-01-10,6,,,2025-01-01"], (None, None)),
    "a cancer known before the exam": (["2020-01-10,5,malignant,2019-12-20,2025-01-01"], (None, None)),
    "known from an earlier row": (
        ["2020-03-01,2,,,2025-01-01", "2020-01-10,5,malignant,2020-01-20"],
        (None, None),
    ),
    "years after a cancer": (["2020-01-10,2,,,2025-01-01", "2015-01-10,5,malignant,2015-01-20"], (0, None)),
    "the next exam is clear": (["2020-01-10,3", "2021-01-10,2"], (None, 0)),
    "the next exam is at 15 months": (["2020-01-10,1", "2021-04-10,1"], (None, 0)),
    "the next exam is a day later": (["2020-01-10,1", "2021-04-11,1"], (None, None)),
    "the next exam has a benign biopsy": (["2020-01-10,1", "2021-01-10,4,benign,2021-01-20"], (None, 0)),
    "the next exam finds cancer": (["2020-01-10,1", "2021-01-10,4,malignant,2021-01-20"], (None, 1)),
    "its biopsy falls after 15 months": (["2020-01-10,1", "2021-04-01,4,malignant,2021-05-01"], (None, 1)),
    "the next exam shows a known cancer": (["2020-01-10,1", "2021-01-10,6"], (None, 1)),
    "the next exam is never resolved": (["2020-01-10,1", "2021-01-10,4"], (None, None)),
    "cancer at an exam after 15 months": (
        ["2020-01-10,1", "2021-06-01,4,malignant,2021-06-09"],
        (None, None),
    ),
    "cancer between screens": (["2020-01-10,2,malignant,2020-09-01"], (None, 1)),
    "cancer before a clear next exam": (["2020-01-10,2,malignant,2020-06-01", "2021-03-01,2"], (None, 1)),
    "only the next exam counts": (
        ["2020-01-10,3", "2020-07-10,2", "2021-02-01,5,malignant,2021-02-09"],
        (None, 0),
    ),
    "cancer after two years": (["2020-01-10,1", "2021-01-10,1", "2023-01-10,5,malignant,2023-01-20"], (0, 0)),
    "an unread exam has no risk label": (["2020-01-10,,,,2023-01-01", "2021-01-10,1"], (0, None)),
}


@pytest.mark.parametrize(("exams", "expected"), HISTORIES.values(), ids=HISTORIES)
def test_labels_follow_the_history_of_the_breast(tmp_path, exams, expected):
    assert labels(tmp_path, *exams) == expected


def test_cancer_in_one_breast_does_not_label_the_other(tmp_path):
    lines = [
        "A,L,2020-01-10,1",
        "A,R,2020-01-10,1",
        "A,L,2021-01-10,5,malignant,2021-01-20",
        "A,R,2021-01-10,1",
    ]
    breasts = cohort_of(tmp_path, *lines).breasts
    assert breasts["risk"].iloc[:2].tolist() == [1, 0]
    assert breasts["next_line"].iloc[:2].tolist() == [4, 5]


@settings(max_examples=4)
@given(st.randoms())
def test_the_order_of_rows_changes_no_label(tmp_path, random):
    lines = [f"{name},R,{exam}" for name, (exams, _) in HISTORIES.items() for exam in exams]
    results = [
        cohort_of(tmp_path, *order)
        .breasts.set_index(["patient_id", "exam_date"])
        .sort_index()[["diagnosis", "risk"]]
        for order in (lines, random.sample(lines, len(lines)))
    ]
    assert results[0].equals(results[1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("A,L,2021-01-10,5,malignant", "no biopsy_date"),
        ("A,L,2021-01-10,5,,2021-01-20", "no biopsy_result"),
        ("A,L,2021-01-10,5,unknown", "biopsy_result is 'unknown'"),
        ("A,L,2021-01-10,7", "birads is '7'"),
        ("A,both,2021-01-10,1", "side is 'both'"),
        ("A,L,2021-01-10,1,,,2020-01-01", "before exam_date"),
        ("A,L,2021-01-10,1\nA,left,2021-01-10,2", "another line"),
    ],
)
def test_a_bad_row_is_named_and_takes_her_other_labels_with_it(tmp_path, line, message):
    cohort = cohort_of(tmp_path, "A,L,2020-01-10,1,,,2024-01-01", line, "B,L,2020-01-10,1,,,2024-01-01")
    assert cohort.problems[0].line == 3
    assert message in cohort.problems[0].message
    assert cohort.breasts["diagnosis"].isna().tolist() == [True, False]


@pytest.mark.parametrize(("first", "later"), [("007", "7"), ("ab1", "AB1")])
def test_an_id_without_its_leading_zeros_or_in_another_case_is_the_same_woman(tmp_path, first, later):
    cohort = cohort_of(tmp_path, f"{first},L,2020-01-10,1", f"{later},L,2021-01-10,6")
    assert cohort.breasts["risk"].iloc[0] == 1


def test_outlines_lie_beside_the_table_and_count_only_as_tumours(tmp_path):
    breasts = cohort_of(
        tmp_path,
        r"A,L,2020-01-10,6,,,,outlines\a.nii",
        "B,L,2020-01-10,4,benign,2020-01-20,,b.nii",
        "C,L,2020-01-10,4,malignant,2020-01-20,,c.nii,yes",
        "D,L,2020-01-10,3,,,2023-01-10,d.nii",
    ).breasts
    assert breasts["outline"].dropna().tolist() == [tmp_path / "outlines" / "a.nii"]


def test_a_table_without_rows_is_an_empty_cohort(tmp_path):
    assert cohort_of(tmp_path).breasts.empty


def test_a_table_without_biopsies_is_refused(tmp_path):
    (tmp_path / "cohort.csv").write_text("patient_id,side,exam_date,birads\nA,L,2020-01-10,1")
    with pytest.raises(InputError, match="no column biopsy_result, biopsy_date"):
        read_cohort(tmp_path / "cohort.csv")
