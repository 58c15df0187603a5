import csv
from datetime import date, datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from engine import cells
from engine.errors import InputError
from engine.tables import Column, read_table

COLUMNS = {
    "patient_id": Column(cells.IDENTIFIER, required=True),
    "exam_date": Column(cells.DATE),
    "score": Column(cells.NUMBER),
    "earlier_cancer": Column(cells.YES_NO),
}
CLEAN = "patient_id,exam_date,score,earlier_cancer\n007,2024-01-31,0.5,yes\n8,2024-02-01,,no\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / "table.csv", COLUMNS)

    return read


def assert_same_rows(table, other):
    assert not table.problems
    pd.testing.assert_frame_equal(table.rows.reset_index(drop=True), other.rows.reset_index(drop=True))


def test_cells_are_typed_and_leading_zeros_survive(read):
    assert read(CLEAN).rows.loc[2].tolist() == ["007", pd.Timestamp("2024-01-31"), 0.5, True]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n8,", "\n8.0,"),
        CLEAN.replace("cancer", "cancer,note").replace("yes", 'yes,"a, b, c, d\ne, f, g"'),
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace(",", " , ").upper(),
        "Screening export, spring\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("patient_id", "Patient ID").replace(",,", ",N/A,").replace("007", '"=""007"""'),
        CLEAN.replace("2024-01-31", "31.01.2024").replace("2024-02-01", "1.2.2024"),
        CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024 09:30"),
        CLEAN.replace("2024-01-31", "31-Jan-2024").replace("2024-02-01", '"February 1, 2024"'),
        CLEAN.replace("2024-01-31", "20240131").replace("yes", "1.0").replace("no", "FALSE"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, saved):
    assert_same_rows(read(saved), read(CLEAN))


def test_an_excel_sheet_reads_like_the_csv(read, tmp_path):
    book = Workbook()
    book.active.append(["About this export"])
    sheet = book.create_sheet()
    for row in (
        ["Title"],
        list(COLUMNS),
        [7, datetime(2024, 1, 31), 0.5, True],
        [8, date(2024, 2, 1), None, 0],
    ):
        sheet.append(row)
    sheet["A3"].number_format = "000"
    book.save(tmp_path / "table.xlsx")
    table = read_table(tmp_path / "table.xlsx", COLUMNS)
    assert_same_rows(table, read(CLEAN))
    assert table.rows.index.tolist() == [3, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("patient_id,exam_date\n1,01/02/2024\n", "line 2.*exam_date is ambiguous"),
        ("patient_id,exam_date\n1,13/02/2024\n2,02/13/2024\n", "exam_date is ambiguous"),
        ("patient_id;score\n1;1,234\n", "score is ambiguous"),
        ("patient_id,earlier_cancr\n1,yes\n", "If that is earlier_cancer"),
        ("patient_id,score,Score\n1,2,3\n", "score twice"),
        ('patient_id,score\n1,"2\n3,4\n5,6\n', "quotation mark"),
        ('patient_id,note,score\n1,"tall,2\n3,5 ft 4",6\n7,,8\n', "quotation mark on line 2"),
        ('patient_id,note,score\n7\n1,"tall\n3\n5', "quotation mark on line 3"),
        ("score\n1\n", "no column patient_id"),
        ("", "no column patient_id"),
        ("patient_id\nMüller\n".encode("latin-1"), "not UTF-8"),
    ],
)
def test_what_cannot_be_read_for_sure_is_an_error_that_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "row",
    [
        "9,2024-02-30,1,no",
        "9,01/02/24,1,no",
        "9,,inf,no",
        "9,,0,5,no",
        ",,1,no",
        "9,,1,-1",
        "9,,1,no?",
        "1.2E+15,,1,no",
    ],
)
def test_a_bad_row_is_reported_by_line_and_the_rest_is_kept(read, row):
    table = read(f"Title\n{CLEAN}\n{row}\n")
    assert {problem.line for problem in table.problems} == {6}
    assert table.rows["patient_id"].tolist() == ["007", "8"]


@given(
    st.lists(st.dates(date(1900, 1, 1), date(2100, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y%m%d", "%d %b %Y", "%B %d, %Y"]),
    st.sampled_from(",;\t|"),
)
def test_a_date_is_read_right_or_refused(tmp_path_factory, days, spelling, delimiter):
    path = tmp_path_factory.mktemp("dates") / "table.csv"
    with path.open("w", newline="") as file:
        rows = [("patient_id", "exam_date"), *(("1", day.strftime(spelling)) for day in days)]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    try:
        assert read_table(path, COLUMNS).rows["exam_date"].dt.date.tolist() == days
    except InputError:
        assert all(day.day <= 12 for day in days)
