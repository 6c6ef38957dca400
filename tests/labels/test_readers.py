import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_siamgap import UserError
from monai_siamgap.labels.readers import UNRESOLVED, grades_that_count, verdict_that_counts
from monai_siamgap.labels.tables import read_labels
from tests.study.made_up import MadeUp, knee


def verdicts_of(*said):
    return {f"reader {number}": str(it) for number, it in enumerate(said)}


@pytest.mark.parametrize(
    ("text", "columns", "verdict", "by_reader"),
    [
        ("file,Reader 1,reader_2\na,1,2", [], UNRESOLVED, {"Reader 1": "1", "reader_2": "2"}),
        (
            "file;KL (Smith);jones_kl;grade R3\na;0;3;2",
            ["grade=KL (Smith)", "grade=jones_kl", "grade=grade R3"],
            "2",
            {"KL (Smith)": "0", "jones_kl": "3", "grade R3": "2"},
        ),
        ("file,grade,grade2\na,,3", ["grade=grade", "grade=grade2"], "3", {"grade2": "3"}),
        ("file,rater A,rater B,KL\na,1,1,2", ["consensus=KL"], "2", {"consensus": "2", "rater A": "1", "rater B": "1"}),
        ("file,kl_a,kl_final\na,1,3", ["grade=kl_a"], "3", {"label table": "1", "consensus": "3"}),
        ("file,reader,kl\na,Ann,2\nA,Bob,1\na,ann,2\na,Cy,", [], UNRESOLVED, {"Ann": "2", "Bob": "1"}),
        ("file,reader,kl\na,Ann,2\na,Bob,2\na,Final,0", [], "0", {"Ann": "2", "Bob": "2", "Final": "0"}),
        (
            "file,grade,grade_change,model_grade,KL medial,grade comment,reader notes\na,2,1,0,3,hard,ok",
            [],
            "2",
            {"label table": "2"},
        ),
        ("file,ReaderNo,grade\na,2,0\na,1,4", [], UNRESOLVED, {"1": "4", "2": "0"}),
        ("file,reader,grade\na,Jo\u0308rg,4\na,Jörg,4", [], "4", {"Jo\u0308rg": "4"}),
        ("file,patient\na,7", [], "", {}),
    ],
)
def test_a_knee_has_one_verdict_whatever_its_readers(tmp_path, text, columns, verdict, by_reader):
    (made := MadeUp(tmp_path)).add("a", knee("R", 2))
    (visit,) = made.visits(text, columns)
    assert (visit.verdict, visit.verdicts) == (verdict, by_reader)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patient,side,KL baseline,KL 12m\n1,R,1,2", "--column"),
        ("file,rater A,rater B,KL\na,1,1,2", "--column"),
        ("file,reader1,reader2\na,1,2\nb,1,5", "row 3: unknown grade '5'"),
        ("file,reader1,reader2\na,1,2.5", "unknown grade '2.5'"),
    ],
)
def test_what_is_no_readers_grade_is_refused(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_labels(tmp_path / "t.csv", needs_grades=False)


@pytest.mark.parametrize("other", ["Ann", "ANN"])
def test_a_reader_cannot_give_one_knee_two_grades(tmp_path, other):
    (made := MadeUp(tmp_path)).add("a", knee("R", 2))
    with pytest.raises(UserError, match="grades"):
        made.visits(f"file,reader,grade\na,Ann,1\na,{other},2")


@pytest.mark.parametrize(
    ("verdicts", "verdict", "grades"),
    [
        (verdicts_of(1, 2), UNRESOLVED, (1, 2)),
        (verdicts_of(1, 2, 2), "2", (2,)),
        (verdicts_of(3, "replaced"), UNRESOLVED, (3,)),
        (verdicts_of(3, "unreadable"), "3", (3,)),
        (verdicts_of(3, "replaced", "replaced"), "replaced", ()),
        (verdicts_of(1, 1) | {"Adjudicated": "3"}, "3", (3,)),
        (verdicts_of(1, 2) | {"KL final": "unreadable"}, "unreadable", ()),
        (verdicts_of(1) | {"Finalyson": "3"}, UNRESOLVED, (1, 3)),
        (verdicts_of(1) | {"final": "2", "consensus": "3"}, UNRESOLVED, (2, 3)),
    ],
)
def test_the_adjudicator_counts_or_else_a_clear_median(verdicts, verdict, grades):
    assert (verdict_that_counts(verdicts), grades_that_count(verdicts)) == (verdict, grades)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=6))
def test_the_grade_that_counts_is_a_median_that_a_reader_gave_and_leans_neither_way(grades):
    verdict, mirrored = (verdict_that_counts(verdicts_of(*it)) for it in (grades, [4 - it for it in grades[::-1]]))
    if verdict == UNRESOLVED:
        assert (mirrored, len(grades) % 2) == (UNRESOLVED, 0)
        return
    assert (grade := int(verdict)) in grades
    assert 2 * max(sum(it < grade for it in grades), sum(it > grade for it in grades)) < len(grades)
    assert mirrored == str(4 - grade)
