import shutil
from itertools import permutations

import pytest

from monai_siamgap import UserError
from monai_siamgap.results import ResultsFolder
from monai_siamgap.study.knee_visits import knee_visits
from monai_siamgap.study.loading import open_study
from monai_siamgap.study.sampling import random_sample
from monai_siamgap.study.summarizing import summarize
from tests.study.made_up import MadeUp, knee, refused


@pytest.fixture
def made(tmp_path):
    return MadeUp(tmp_path)


@pytest.fixture
def followed(made):
    made.add("a", knee("R", 3), refused("replaced", "L"), PatientID="007", StudyDate="20220101")
    made.add("b", knee("R", 1), knee("L", 2), PatientID="007", StudyDate="20200101")
    made.add("c", knee("R", 1), refused("second_knee", "L"), PatientID="007", StudyDate="20210101")
    return made


def test_visits_follow_the_dates_and_change_counts_from_the_first(followed):
    assert followed.cells("patient", "side", "date", "visit", "status", "grade", "grade_change", "incident_oa") == [
        ("007", "L", "2020-01-01", 1, "graded", 2, 0, None),
        ("007", "L", "2021-01-01", 2, "not_found", None, None, None),
        ("007", "L", "2022-01-01", 3, "replaced", None, None, None),
        ("007", "R", "2020-01-01", 1, "graded", 1, 0, None),
        ("007", "R", "2021-01-01", 2, "graded", 1, 0, 0),
        ("007", "R", "2022-01-01", 3, "graded", 3, 2, 1),
    ]


def test_patients_and_visits_outlive_their_films(followed):
    columns = "side", "date", "visit", "grade_change"
    before = followed.cells(*columns)
    (followed.films / "a").unlink()
    assert set(followed.cells("patient")) == {("007",)}
    shutil.rmtree(followed.films)
    assert followed.cells(*columns) == before
    assert set(followed.cells("patient_source")) == {("pseudonym",)}
    named = followed.cells("patient", "reader_grade", labels="id,side,date,kl\n7,L,2020-01-01,4")
    assert named == [("7", 4)] + [("7", None)] * 5


def test_of_retakes_the_last_graded_one_counts_and_other_views_are_no_knees(made):
    made.add("a", knee("R", 2), PatientID="1", AcquisitionTime="101500")
    made.add("b", knee("R", 1), PatientID="1", AcquisitionTime="100000")
    made.add("c", refused("cut_off", "R"), PatientID="1", AcquisitionTime="110000")
    made.add("lateral", refused("view"), PatientID="1")
    made.add("d", refused("no_knee"), PatientID="1", ImageLaterality="L")
    made.add("export.zip", refused("archive"))
    assert made.cells("side", "status", "grade", "films") == [("L", "not_found", None, 1), ("R", "graded", 2, 3)]
    made.read("b", 4)
    assert made.cells("grade", "model_grade", "sampled")[1] == (4, 2, 1)
    made.read("a", "unreadable")
    assert made.cells("grade", "model_grade", "sampled")[1] == (4, 1, 1)


def test_oai_names_tell_patients_and_other_files_are_patients_of_their_own(made):
    for name, grade in (("V10/9001695L.png", 3), ("V00/9001695L.png", 1), ("V3/9001695L.png", 2), ("Smith_L.png", 0)):
        made.add(name, knee("L", grade))
    for name in "ab":
        made.add(name, knee("L", 0), PatientID="Anonymous")
    cells = made.cells("patient", "visit", "grade_change")
    assert cells[:3] == [("9001695", 1, 0), ("9001695", 2, 1), ("9001695", 3, 2)]
    assert len({patient for patient, *_ in cells[3:] if patient.startswith("file-")}) == 3


def test_a_knee_of_unknown_side_or_day_is_not_followed(made):
    made.add("a", knee("", 1), knee("R", 1), PatientID="1", StudyDate="20200101")
    made.add("b", knee("", 3), PatientID="1", StudyDate="20210101")
    made.add("c", knee("R", 4), PatientID="1", StudyDate="")
    assert made.cells("side", "visit", "grade_change") == [("", 1, None), ("", 2, None), ("R", 1, 0), ("R", 3, None)]


def test_a_table_without_grades_gives_patients_sides_and_visits(made):
    made.add("x.png", knee("L", 2, "anatomy"))
    made.add("y.png", knee("", 0))
    table = "file;patient;side;visit\nx.png;P1;right;12 months\ny.png;p1;R;baseline"
    cells = made.cells("patient", "side", "visit", "grade_change", "reader_grade", labels=table)
    assert cells == [("P1", "R", 1, 0, None), ("P1", "R", 2, 2, None)]


def test_a_label_without_a_side_grades_neither_of_two_knees(made):
    for patient in "12":
        made.add(f"strip{patient}", knee("R", 0), knee("L", 1), PatientID=patient)
    with pytest.raises(UserError, match="no side, and fits two knees"):
        made.cells("reader_grade", labels="file,grade\nstrip1,3")
    assert made.cells("reader_grade", labels="patient,side,grade\n1,,3\n2,R,2") == [(None,), (None,), (None,), (2,)]


def test_a_label_that_fits_two_visits_or_two_files_grades_neither(followed):
    for folder in "xy":
        followed.add(f"{folder}/knee.png", knee("R", 0))
    table = "file,patient,side,date,grade\n,7,R,,4\nknee.png,,,,4\nb,,L,,0"
    assert [it for (it,) in followed.cells("reader_grade", labels=table)] == [0] + [None] * 7
    assert [it.number for it in followed.study(table).unmatched] == [2, 3]
    with pytest.raises(UserError, match="fits a knee"):
        followed.cells("grade", labels="file,grade\nother.png,1")


def test_readers_overrule_the_model(made):
    for patient in "123":
        made.add(patient, knee("R", 2), PatientID=patient)
    made.add("4", refused("no_knee"), PatientID="4")
    for reader, grade in zip("ABC", (4, 0, 1), strict=True):
        made.read("1", grade, reader=reader)
    made.read("2", "replaced", side="L")
    made.read("4", 3, "drawn-0", sampled=False, side="L", box="5 5 105 105", probabilities="0 0 0.2 0.1 0.7")
    made.read("4", "unreadable", sampled=False)
    assert made.cells("side", "status", "grade", "grade_source", "model_grade", "readers", "sampled") == [
        ("R", "graded", 1, "reader", 2, 3, 1),
        ("L", "replaced", None, "", 2, 1, 1),
        ("R", "graded", 2, "model", 2, 0, 0),
        ("L", "graded", 3, "reader", 4, 1, 0),
    ]


def test_readings_carry_over_to_other_results_of_the_same_films(made, tmp_path):
    again = MadeUp(tmp_path / "again")
    for results in (made, again):
        results.add("a.png", knee("R", 2))
    made.add("b.png", knee("R", 2))
    made.read("a.png", 1)
    made.read("b.png", 1, sampled=False)
    study = open_study(ResultsFolder(again.results), made.results)
    assert ([it.blind for it in study.knees], study.lost_readings) == ([{"Ann": "1"}], 1)


@pytest.mark.parametrize("other", [knee("L", 1, left=200), refused("second_knee", "L")])
def test_a_readers_side_never_merges_a_pair(made, other):
    made.add("a", knee("R", 3), other, PatientID="1")
    made.read("a", 3, side="L")
    assert made.cells("side", "side_source", "grade") == [("", "in doubt", 3), ("", "in doubt", other.grade)]
    made.read("a", 1, "1", side="R")
    assert made.cells("side", "side_source", "grade") == [("L", "reader", 3), ("R", "reader", 1)]


@pytest.mark.parametrize("side", ["L", ""])
def test_a_readers_side_makes_no_retake_of_another_knee(made, side):
    made.add("a", knee("R", 3), PatientID="1")
    made.add("b", knee(side, 1), PatientID="1")
    made.read("b", 1, side="R")
    made.read("b", 1, reader="Bob")
    assert made.cells("side", "grade", "films") == [("", 1, 1), ("R", 3, 1)]


def test_one_knee_twice_stays_one_and_readers_who_differ_give_no_side(made):
    made.add("a", knee("R", 2), knee("R", 2, left=200), PatientID="1")
    for index in "01":
        made.read("a", 2, index, side="L")
    made.add("b", knee("R", 1), PatientID="2")
    made.read("b", 1, side="L")
    made.read("b", 1, reader="Bob")
    assert made.cells("patient", "side") == [("1", "L"), ("2", "L")]
    made.read("b", 1, reader="Bob", side="R")
    assert made.cells("patient", "side") == [("1", "L"), ("2", "")]


RIGHT_BOX = {"verdict": 3, "knee": "drawn-0", "side": "R", "box": "0 0 99 99", "sampled": False}
LEFT_BOX = {"verdict": "replaced", "knee": "drawn-1", "side": "L", "box": "200 0 299 99", "sampled": False}


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ([{"verdict": "replaced", "side": "L"}], [("L", "replaced", None, 1), ("R", "graded", 3, 0)]),
        ([{"verdict": "replaced"}], [("", "replaced", None, 1), ("R", "graded", 3, 0)]),
        ([{"verdict": "replaced"}, LEFT_BOX], [("L", "replaced", None, 1), ("R", "graded", 3, 0)]),
        ([{"verdict": 1}, LEFT_BOX | {"verdict": 1}], [("L", "graded", 1, 1), ("R", "graded", 3, 0)]),
        ([{"verdict": "unreadable"}], [("R", "graded", 3, 0)]),
    ],
)
def test_a_drawn_box_keeps_its_grade_and_stays_out_of_the_sample_in_any_order(tmp_path, readings, expected):
    for number, order in enumerate(permutations([RIGHT_BOX, *readings])):
        (made := MadeUp(tmp_path / str(number))).add("a", refused("no_knee"), PatientID="1")
        made.add("unread", knee("R", 0), PatientID="2")  # or else all knees are read, and all readings count
        for reading in order:
            made.read("a", **reading)
        assert made.cells("side", "status", "grade", "sampled")[:-1] == expected


def test_the_sample_keeps_the_blind_grade_of_a_knee_that_was_boxed_later(made):
    made.add("a", refused("no_knee"), PatientID="1")
    made.read("a", 1)
    made.read("a", **RIGHT_BOX)
    made.add("unread", knee("R", 0), PatientID="2")
    sample = random_sample(study := made.study(), knee_visits(study))
    assert [(it.knee.side, it.grade, said.verdicts) for it, said in sample.knees.items()] == [("R", 3, {"Ann": "1"})]


def test_ids_keep_the_spelling_of_the_tags(made):
    for patient in ("007", "008"):
        made.add(patient, knee("R", 1), PatientID=patient)
    assert made.cells("patient", "reader_grade", labels="MRN,side,kl\n7,R,2") == [("007", 2), ("008", None)]


def test_laterals_are_no_retakes_and_no_visits(made):
    for name, row, day in (
        ("a", knee("R", 1), "20200101"),
        ("tagged", refused("view"), "20200101"),
        ("untagged", refused("no_knee"), "20200101"),
        ("alone", refused("view"), "20210101"),
        ("b", knee("R", 2), "20220101"),
    ):
        made.add(name, row, PatientID="1", StudyDate=day, ImageLaterality="R")
    counts = summarize(made.results, made.root / "out")["counts"]
    left_out = counts["films_left_out"]
    assert (left_out["other_views"], left_out["further_films"], counts["retakes"]) == (2, 1, 0)
    for labels in (None, "id,side,date,kl\n1,R,2020-01-01,1\n1,R,2021-01-01,1"):
        assert made.cells("date", "visit", "films", labels=labels) == [("2020-01-01", 1, 1), ("2022-01-01", 2, 1)]


@pytest.mark.parametrize(
    "table",
    [
        "id,kl\n1,TKR\n2,3",
        "id,rater A,rater B,rater C\n1,tka,Prosthesis,2\n2,3,replaced,3",
        "id,reader,kl\n1,Ann,TKR\n1,Bob,TKR\n2,Ann,3",
        "id,reader 1,reader 2,consensus\n1,4,4,TKR\n2,TKR,TKR,3",
    ],
)
def test_a_table_can_call_a_knee_replaced(made, table):
    for patient in "12":
        made.add(patient, knee("R", 2), PatientID=patient)
    assert made.cells("status", "grade", labels=table) == [("replaced", None), ("graded", 3)]
    assert [it.is_graded for it in made.visits(table)] == [False, True]
