import re

import pytest

from monai_siamgap import UserError
from monai_siamgap.results.layout import FINISHED
from monai_siamgap.study.summarizing import summarize
from tests.study.made_up import MadeUp, knee, refused
from tests.support import read_rows


@pytest.fixture
def made(tmp_path):
    return MadeUp(tmp_path)


def counted(made, *names):
    counts = summarize(made.results, made.root / "out")["counts"]
    return [counts[it] for it in names]


def test_everything_is_counted_for_what_it_is_and_each_exclusion_is_named(made):
    made.add("first", knee("R", 1), refused("replaced", "L"), PatientID="1", StudyDate="20200101")
    for name in ("later", "retake"):
        made.add(name, knee("R", 3), PatientID="1", StudyDate="20210101")
    made.add("missed", refused("no_knee"), PatientID="2", BodyPartExamined="KNEE")
    made.add("hand", refused("no_knee"), PatientID="3", BodyPartExamined="HAND")
    made.add("unknown", refused("no_knee"), PatientID="4")
    made.add("lateral", refused("view"), PatientID="5")
    made.add("child", refused("child"), PatientID="6", PatientAge="009Y")
    made.add("empty.png", refused("unreadable"))
    made.add("letter.pdf", refused("unsupported"))
    summary = summarize(made.results, out := made.root / "out")
    names = "files", "films", "films_with_knees", "retakes", "knee_visits", "knees", "patients"
    assert [summary["counts"][it] for it in names] == [10, 8, 4, 1, 4, 3, 2]
    assert (summary["prevalence_knees"], summary["prevalence"]["value"]) == (1, 0.06)
    left_out = {row["what"].rpartition("/")[2]: row["why"] for row in read_rows(out / "left_out.csv")}
    assert left_out.keys() == {"later", "hand", "unknown", "lateral", "child", "empty.png", "letter.pdf"}
    methods = re.split("<h2>Methods", (out / "summary.html").read_text())[1].lower()
    for why in {*left_out.values(), "Replaced", "No frontal knee found"} - {left_out["later"]}:
        assert f"{why}: 1" in (out / "flow.svg").read_text()
        assert f"{why.lower()}, 1" in methods


def test_a_film_without_a_found_knee_stays_listed_and_counts_once_a_reader_grades_it(made):
    made.add("a", refused("no_knee"), PatientID="1")
    assert made.cells("status", "is_knee") == [("not_found", 0)]
    made.read("a", 4)
    assert counted(made, "knees", "patients") == [1, 1]


def test_a_film_whose_tags_name_a_knee_counts_unless_both_knees_are_shown(made):
    made.add("pair", knee("R", 1), knee("L", 1), PatientID="1")
    for patient in "12":
        made.add(patient, refused("no_knee"), PatientID=patient, BodyPartExamined="KNEE")
    made.read("2", "unreadable")
    knees, statuses, left_out = counted(made, "knees", "by_status", "films_left_out")
    assert (knees, statuses, left_out["further_films"]) == (3, {"graded": 2, "unreadable": 1}, 1)


def test_a_knee_without_a_side_is_no_third_knee(made):
    for side in ("", "R", "L"):
        made.add(f"a{side}", knee(side, 1), PatientID="1")
    assert made.cells("side", "first_visit") == [("", 0), ("L", 1), ("R", 1)]


@pytest.mark.parametrize("role", ["date", "visit"])
def test_a_tables_date_replaces_the_films_only_if_it_is_named(made, role):
    made.add("a", knee("R", 1), PatientID="1", StudyDate="20200301")
    made.add("b", knee("R", 3), PatientID="1", StudyDate="20230301")
    table = f"file,{role},KL\na,2024-05-07,1\nb,2024-05-06,3"
    with pytest.raises(UserError, match=f"--column {role}= ;.* --column date={role}"):
        made.study(table)
    assert made.cells("grade_change", labels=table, roles=[f"{role}="]) == [(0,), (2,)]
    assert made.cells("grade_change", labels=table, roles=[f"date={role}"]) == [(0,), (-2,)]


@pytest.mark.parametrize(
    ("labels", "days"),
    [
        (("Day 30", "Month 6"), ("", "")),
        (("March", "March"), ("20200301", "20210301")),
        (("March 2020", "June 2020"), ("20200301", "20200501")),
        (("March 2020", "March 2021"), ("", "")),
    ],
)
def test_labels_neither_merge_nor_reorder_visits(made, labels, days):
    for name, grade, day in zip("ba", (1, 3), days, strict=True):
        made.add(name, knee("R", grade), PatientID="1", StudyDate=day)
    assert made.cells("grade_change", labels="file,visit\nb,{}\na,{}".format(*labels)) == [(0,), (2,)]


def test_visits_are_grouped_by_their_labels_beside_the_same_knees_at_first(made):
    grades = {"9000001": {"00m": 1, "12m": 1, "48m": 3}, "9000002": {"00m": 3, "48m": 2}}
    for patient, visits in grades.items():
        for visit, grade in visits.items():
            made.add(f"{visit}/{patient}R.png", knee("R", grade))
    summary = summarize(made.results, made.root / "out")
    rows = [(it["label"], it["knees"], it["oa_at_first"]["value"]) for it in summary["prevalence_by_visit"]]
    assert rows == [("baseline", 2, 0.51), ("month 12", 1, 0.06), ("month 48", 2, 0.51)]
    assert [summary["progression"][it] for it in ("followed", "worsened", "improved")] == [2, 1, 1]
    assert (summary["prevalence_knees"], summary["counts"]["by_grade"]) == (2, [0, 1, 0, 1, 0])


def test_the_page_says_that_results_are_unfinished(made):
    made.add("a", knee("R", 1))
    assert summarize(made.results, made.root / "whole")["is_finished"]
    (made.results / FINISHED).unlink()
    assert "unfinished" in summarize(made.results, made.root / "out")["cautions"][0]
    assert (made.root / "out/summary.html").read_text().count("unfinished") == 2


def test_a_hand_does_not_keep_a_label_from_its_knee(made):
    made.add("knee", knee("R", 1), PatientID="1", StudyDate="20200101")
    made.add("hand", refused("no_knee", "R"), PatientID="1", StudyDate="20210101", BodyPartExamined="HAND")
    assert made.cells("reader_grade", labels="patient,side,KL\n1,R,2") == [(2,)]


def test_a_table_that_contradicts_the_films_draws_cautions(made):
    for number in range(13):
        made.add(f"f{number}", knee("R", 4 * (number % 2)), PatientID=f"P{number}", StudyDate=f"{2000 + number}0101")
    rows = [f"f{number},P{max(number, 1)},{4 - 4 * (number % 2)}" for number in range(12)]
    table = made.labels("\n".join(["file,patient,KL", *rows, "f12,P12,TKA"]))
    summary = summarize(made.results, made.root / "out", table)
    assert (summary["counts"]["joined_ids"], summary["counts"]["replaced_but_graded"]) == (2, 1)
    assert all(it in " ".join(summary["cautions"]) for it in ("joins", "no implant", "no better than chance"))
