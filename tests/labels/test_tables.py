import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from monai_siamgap import UserError
from monai_siamgap.files import from_cell, to_cells
from monai_siamgap.labels.tables import TABLE_READER, read_labels
from monai_siamgap.records.ids import identity

TABLES = {
    "plain": "id,side,grade\n12,R,2\n12,L,\n",
    "as saved": "\ufeffOur study;;\r\n\r\n ID ;Side;KL Grade;\r\n0012; Right ;2,0;\r\n;;;\r\n0012;left;n/a;\r\n",
    "oai": "ID|SIDE|READPRJ|V00BARCDBU|V00XRKL\n12|1|15|016600839603|2\n12|2|15|016600839603|\n",
    "oai spelled": "id|side|v00xrkl\n12|1: Right|2: 2\n12|2: Left|.: Missing Form/Incomplete Workbook\n",
    "nda": '"src_subject_id"\t"side"\t"xrkl"\n"Subject"\t"Side"\t"Grade"\n"12"\t"1"\t"2"\n"12"\t"2"\t""\n',
    "nda without its descriptions": "src_subject_id,side,xrkl\n12,1,2\n12,2,\n",
    "a column for each side": "ID,KL left,KL right\n12,,2\n",
}
EXPECTED = [("12", "R", "2"), ("12", "L", None)]


def knees(path):
    return [(identity(row.patient), row.side, row.verdicts.get(TABLE_READER)) for row in read_labels(path).rows]


@pytest.mark.parametrize("name", TABLES)
def test_tables_as_people_save_them_read_alike(tmp_path, name):
    (tmp_path / "labels.txt").write_bytes(TABLES[name].encode())
    assert knees(tmp_path / "labels.txt") == EXPECTED


def test_excel_reads_alike(tmp_path):
    book = Workbook()
    book.active.append(["Notes, on a sheet of their own"])
    sheet = book.create_sheet()
    for row in (["Our study"], [], ["Patient", "Knee", "KL"], [12, 1, 2.0], [12.0, "L", None]):
        sheet.append(row)
    book.save(tmp_path / "labels.xlsx")
    assert knees(tmp_path / "labels.xlsx") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"id,grade\nJ\xfcrgen,1", "not UTF-8"),
        (b"id,joint,grade\n1,L,1\n2,R,1", "'joint' holds sides"),
        (b"id,score\n1,1", "lacks a grade column among 'id', 'score'.*--column grade=HEADER"),
        (b"id,V00XRKL,V01XRKL\n1,1,2", "'V00XRKL' and 'V01XRKL' could each be the grade"),
        (b"id,side,grade\n1,both,1", "row 2: unknown side 'both'"),
        (b"id,grade\n1,2,5", "row 2: more cells than the header"),
    ],
)
def test_an_ambiguous_table_names_its_cause(tmp_path, content, message):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        knees(tmp_path / "labels.csv")


@given(st.text("=+-@'\t a1", max_size=5))
def test_a_cell_is_never_a_formula_and_reads_back(text):
    (cell,) = to_cells([text])
    assert not cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t"))
    assert from_cell(cell) == text


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("case;side;KL\n1;R;2", "lacks a file or patient or accession column among"),
        ("MRN,side,score\n1,R,2", "lacks a grade column among"),
        ("", "lacks a file or patient or accession column and a grade column;"),
        ("MRN,side,KL\n", "has no rows below its header"),
    ],
)
def test_the_missing_column_is_named(tmp_path, content, fault):
    (tmp_path / "labels.csv").write_text(content)
    with pytest.raises(UserError, match=fault):
        knees(tmp_path / "labels.csv")


def test_a_replaced_knee_has_no_grade(tmp_path):
    (tmp_path / "labels.csv").write_text("MRN,side,KL\n12,R,2\n12,L,TKR")
    assert knees(tmp_path / "labels.csv") == [("12", "R", "2"), ("12", "L", "replaced")]
