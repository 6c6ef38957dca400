import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_siamgap import UserError
from monai_siamgap.labels.matching import Labels
from monai_siamgap.labels.readers import grade_that_counts
from monai_siamgap.labels.tables import read_labels


def read(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    return read_labels(tmp_path / "t.csv", needs_grades=False)


@pytest.mark.parametrize(
    ("text", "grade", "by_reader"),
    [
        ("file,Reader 1,reader_2\na,1,2", 1, {"Reader 1": 1, "reader_2": 2}),
        ("file;KL (Smith);jones_kl;grade R3\na;0;3;2", 2, {"KL (Smith)": 0, "jones_kl": 3, "grade R3": 2}),
        ("file,grade,grade2\na,,3", 3, {"grade2": 3}),
        ("file,rater A,rater B,KL\na,1,1,2", 2, {"consensus": 2, "rater A": 1, "rater B": 1}),
        ("file,kl_a,kl_final\na,1,3", 3, {"kl_a": 1, "kl_final": 3}),
        ("file,reader,kl\na,Ann,2\nA,Bob,1\na,ann,2\na,Cy,", 2, {"Ann": 2, "Bob": 1}),
        ("file,grade,grade_change,model_grade,KL medial,grade comment,reader notes\na,2,1,0,3,hard,ok", 2, {}),
        ("file,ReaderNo,grade\nJo\u0308rg,2,0\nJörg,1,4", 4, {"1": 4, "2": 0}),
        ("file,patient\na,7", None, {}),
    ],
)
def test_a_knee_has_one_row_whatever_its_readers(tmp_path, text, grade, by_reader):
    (row,) = read(tmp_path, text)
    assert (row.grade, row.by_reader) == (grade, by_reader)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patient,date,KL left,KL right\n1,2020-01-01,1,2", "give each knee a row of its own"),
        ("patient,side,KL baseline,KL 12m\n1,R,1,2", "give each knee a row of its own"),
        ("file,reader1,reader2\na,1,2\nb,1,5", "row 3: unknown grade '5'"),
        ("file,reader1,reader2\na,1,2.5", "unknown grade '2.5'"),
        ("file,reader,grade\na,Ann,1\na,Ann,2", "conflicting grades"),
    ],
)
def test_what_is_no_readers_grade_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        Labels(read(tmp_path, text))


@given(st.lists(st.integers(0, 4), min_size=1, max_size=6))
def test_the_grade_that_counts_is_a_median_that_a_reader_gave_and_leans_neither_way(grades):
    grade = grade_that_counts({f"reader {number}": it for number, it in enumerate(grades)})
    assert grade in grades
    assert 2 * max(sum(it < grade for it in grades), sum(it > grade for it in grades)) <= len(grades)
    assert grade_that_counts({f"reader {number}": 4 - it for number, it in enumerate(grades)}) == 4 - grade
