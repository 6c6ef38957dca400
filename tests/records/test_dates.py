from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from monai_siamgap import UserError
from monai_siamgap.labels.tables import read_labels
from monai_siamgap.records.dates import dates_in_name, read_dates

SPELLINGS = (
    "%Y-%m-%d|%Y%m%d|%Y%m%d.0|%Y/%m/%d|%Y.%m.%d|%d.%m.%Y|%d/%m/%Y|%m/%d/%Y|%d-%m-%Y|%d.%m.%y|%m/%d/%y|%d %b %Y"
    "|%b %d, %Y|%d-%b-%y|%d%b%Y|%A, %d %B %Y|%Y-%m-%d 23:59:00|%Y-%m-%dT23:59:00-08:00|%m/%d/%Y 1:05 PM|%Y%m%d120000"
)
DAYS = st.dates(date(1990, 1, 1), date(2025, 12, 31))


def dates(tmp_path, *cells, header="date"):
    (tmp_path / "t.csv").write_text(f"id;grade;{header}\n" + "".join(f"1;2;{cell}\n" for cell in cells))
    return [row.date for row in read_labels(tmp_path / "t.csv").rows]


@pytest.mark.parametrize("spelling", SPELLINGS.split("|"))
@given(day=DAYS)
def test_a_date_reads_back_once_its_column_shows_the_order(spelling, day):
    days = [day, date(2024, 2, 29)]
    assert read_dates([("row", it.strftime(spelling)) for it in days], "date") == days


@given(DAYS, st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y"]))
def test_a_lone_date_is_right_or_refused(day, spelling):
    if day.day <= 12 and day.day != day.month:
        with pytest.raises(UserError, match="could be"):
            read_dates([("row", day.strftime(spelling))], "date")
    else:
        assert read_dates([("row", day.strftime(spelling))], "date") == [day]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["3/3/2024", "01/02/2024"], "row 3: the date '01/02/2024' could be 2024-01-02 or 2024-02-01.*YYYY-MM-DD"),
        (["13/2/2024", "2/13/2024", "1/2/2024"], "row 4: the date '1/2/2024' could be"),
        (["29.02.2024", "1/2/2024"], "row 3: the date '1/2/2024' could be"),
        (["2023-02-29"], "row 2: '2023-02-29' in the column 'date' is no date"),
        (["Feb 2024"], "is no date"),
        (["29 Feb 10:30"], "is no date"),
    ],
)
def test_a_date_in_doubt_is_refused_with_its_row_and_the_fix(tmp_path, cells, message):
    with pytest.raises(UserError, match=message):
        dates(tmp_path, *cells)


def test_a_header_can_give_the_order_and_a_cell_can_be_empty(tmp_path):
    assert dates(tmp_path, "1/2/2024", "n/a", header="Date (dd/mm/yyyy)") == ["2024-02-01", ""]
    assert dates(tmp_path, "1/2/2024", "45351", header="X-ray date MM/DD/YYYY") == ["2024-01-02", "2024-02-29"]


@pytest.mark.parametrize("header", ["StudyDate", "exam_date", "Date of X-ray", "visit date", "Visit"])
def test_only_the_films_date_is_read(tmp_path, header):
    others = "Date of birth;birth_date;DOB;Reading date;date_read;surgery date"
    assert dates(tmp_path, "1/2/1950;" * 6 + "2024-02-29", header=f"{others};{header}") == ["2024-02-29"]
    assert dates(tmp_path, "1/2/1950;" * 5 + "1/2/1950", header=others) == [""]


def test_excels_date_cells_are_dates(tmp_path):
    book = Workbook()
    for row in (["id", "grade", "date"], [1, 2, date(2024, 2, 1)], [1, 2, datetime(2024, 1, 2, 9)], [1, 2, 20240229]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    rows = read_labels(tmp_path / "t.xlsx").rows
    assert [row.date for row in rows] == ["2024-02-01", "2024-01-02", "2024-02-29"]


@pytest.mark.parametrize(
    "name", ["20240229/a", "a_2024-02-29_R", "2024/02/29/a", "29.02.2024/a", "a_29Feb2024", "20250101/2024_02_29"]
)
def test_a_path_gives_its_last_date(name):
    assert dates_in_name(name) == {date(2024, 2, 29)}
