from datetime import date

import pytest

from engine.clinical import ClinicalRow, ClinicalTable, Race


@pytest.fixture
def table_of(tmp_path):
    def table_of(*lines):
        (tmp_path / "clinical.csv").write_text("\n".join(lines))
        return ClinicalTable.read(tmp_path / "clinical.csv")

    return table_of


def test_a_row_needs_both_her_id_and_the_accession_number(table_of):
    table = table_of("patient_id,accession_number,birads", "007,A1,2", "7,A2,4a")
    assert table.row_for("007", "A1") == ClinicalRow(birads_left=2, birads_right=2)
    assert table.row_for("007", "A3") == ClinicalRow()
    assert table.row_for("007", "A2") == table.row_for("7", "A1") == ClinicalRow(unreadable=True)
    assert table.row_for("07", "A1") == ClinicalRow(birads_left=2, birads_right=2)
    assert table.row_for("70", "A1") is None
    assert table.row_for("", "A1") is None


def test_a_table_that_lost_its_zeros_or_its_case_gives_the_same_row(table_of):
    header = "patient_id,accession_number,earlier_cancer,birads"
    clean, saved = table_of(header, "007X,,yes,", "007X,0A1,,2"), table_of(header, "7x,,yes,", "7x,a1,,2")
    expected = ClinicalRow(earlier_cancer=True, birads_left=2, birads_right=2)
    assert clean.row_for("007X", "0A1") == saved.row_for("007X", "0A1") == expected


@pytest.mark.parametrize("accession_number", ["A2", ""])
def test_an_id_without_its_zeros_is_in_doubt_unless_a_row_names_the_exam(table_of, accession_number):
    table = table_of("patient_id,accession_number,earlier_cancer", "7,,yes", "7,A1,")
    assert table.row_for("007", accession_number) == ClinicalRow(unreadable=True)
    assert table.row_for("7", accession_number) == ClinicalRow(earlier_cancer=True)
    assert table.row_for("008", accession_number) is None


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["7a,,2024-03-01,no,,"], ClinicalRow(unreadable=True)),  # another woman may be seen that day
        (["7a,,,,yes,"], ClinicalRow(unreadable=True)),  # and have an implant
        (["7a,,,yes,,", "007a,A1,,no,,"], ClinicalRow(unreadable=True)),
        (["7a,A1,,,,2", "007a,A1,,,,4"], ClinicalRow(unreadable=True)),
        (["007a,,,yes,,", "007A,,2024-03-01,no,,"], ClinicalRow(earlier_cancer=True)),
        (["007A,,,yes,,"], ClinicalRow(earlier_cancer=True)),
        (["00007a,A1,,yes,,"], ClinicalRow(earlier_cancer=True)),
        (["7a,,,no,yes,", "007a,,,no,,"], ClinicalRow(earlier_cancer=False)),
    ],
)
def test_rows_under_another_spelling_of_her_id_never_give_a_guess(table_of, rows, expected):
    table = table_of("patient_id,accession_number,exam_date,earlier_cancer,implant,birads", *rows)
    assert table.row_for("007a", "A1", date(2024, 3, 1)) == expected


@pytest.mark.parametrize(("second", "unreadable"), [("1,1,4", True), ("1,1,2", False)])
def test_two_spellings_of_one_accession_number_must_agree(table_of, second, unreadable):
    table = table_of("patient_id,accession_number,birads", "1,01,2", second)
    assert table.row_for("1", "01").unreadable == unreadable


def test_her_history_fills_every_exam_but_carries_no_reading(table_of):
    table = table_of("patient_id,accession_number,race,density,biopsies", "1,,Black,d,0", "1,A2,,b,1")
    assert table.row_for("1", "A1") == ClinicalRow(race=Race.BLACK, biopsies=0)
    assert table.row_for("1", "A2") == ClinicalRow(race=Race.BLACK, biopsies=1, density_category="b")


def test_without_accession_numbers_the_exam_date_matches(table_of):
    table = table_of("patient_id,exam_date,birads_left", "1,2023-05-01,1", "1,2024-05-01,3")
    assert table.row_for("1", "A2", date(2024, 5, 1)).birads_left == 3
    assert table.row_for("1", "", date(2025, 5, 1)).birads_left is None


def test_a_cancer_at_one_exam_is_remembered_at_the_next(table_of):
    table = table_of("patient_id,accession_number,known_cancer,earlier_cancer", "1,A0,no,no", "1,A1,yes,no")
    assert table.row_for("1", "A2").earlier_cancer
    assert not table.row_for("1", "A0").earlier_cancer


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        (["1,A1,maybe,,"], [3]),
        (["1,A1,no,0,yes"], [3]),
        (["1,A1,no,,", "1,A1,yes,,"], [3, 4]),
        (["1,A1,no,,,,2"], [3]),
    ],
)
def test_a_bad_row_is_reported_and_touches_no_other_woman(table_of, rows, lines):
    table = table_of("patient_id,accession_number,earlier_cancer,biopsies,hyperplasia", "2,B1,no,1,no", *rows)
    assert [problem.line for problem in table.problems] == lines
    assert table.row_for("1", "A1") == ClinicalRow(unreadable=True)
    assert table.row_for("2", "B1") == ClinicalRow(
        earlier_cancer=False, biopsies=1, atypical_hyperplasia=False
    )


def test_a_row_given_twice_is_one_row(table_of):
    table = table_of("patient_id,accession_number,clips", "1,A1,yes", "1,A1,Y")
    assert (table.problems, table.row_for("1", "A1")) == ((), ClinicalRow(clips=True))


def test_a_table_with_no_rows_knows_nobody(table_of):
    assert table_of("patient_id,accession_number").row_for("1", "A1") is None


def test_birads_6_at_one_exam_is_an_earlier_cancer_at_the_next(table_of):
    assert table_of("patient_id,accession_number,birads_left", "1,A0,6").row_for("1", "A1").earlier_cancer


def test_a_bad_row_of_another_exam_may_hold_her_cancer(table_of):
    table = table_of("patient_id,accession_number,known_cancer", "1,A0,DCIS", "1,A1,no")
    assert table.row_for("1", "A1").unreadable


def test_a_bad_cell_does_not_hide_her_implant(table_of):
    table = table_of("patient_id,implant,biopsies", "1,yes,some")
    assert table.row_for("1", "A1") == ClinicalRow(unreadable=True, implant=True)


def test_ethnicity_is_read_or_reported_and_never_passed_over(table_of):
    table = table_of("patient_id,Ethnicity", "1,Hispanic or Latino", "2,Not Hispanic or Latino", "3,Black")
    assert [table.row_for(woman, "A1").hispanic for woman in "12"] == [True, False]
    assert table.row_for("3", "A1").unreadable
