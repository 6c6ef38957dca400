import shutil
from dataclasses import replace

import pytest

from monai_siamgap.records.patients import shared_id
from monai_siamgap.results import ResultsFolder
from monai_siamgap.study.summarizing import summarize
from tests.inference.support import snapshot
from tests.study.made_up import MadeUp, knee, refused


@pytest.fixture
def made(tmp_path):
    return MadeUp(tmp_path)


def add_visits(made, *people):
    for number, tags in enumerate(people):
        made.add(
            str(number), knee("R", 4 * (number % 2)), **{"PatientID": "42", "StudyDate": f"202{number}0101"} | tags
        )


@pytest.mark.parametrize("are_gone", [False, True])
@pytest.mark.parametrize(
    ("tag", "first", "second", "patients"),
    [
        ("IssuerOfPatientID", "NORTH", "SOUTH", 2),
        ("PatientSex", "F", "M", 2),
        ("PatientBirthDate", "19480317", "19620905", 2),
        ("PatientID", "0042", "42", 2),
        ("IssuerOfPatientID", "NORTH", "", 1),
        ("IssuerOfPatientID", "NORTH", "UNKNOWN", 1),
        ("PatientSex", "F", "O", 1),
        ("PatientBirthDate", "19480317", "19000101", 1),
    ],
)
def test_one_id_is_two_people_only_if_something_known_differs(made, tag, first, second, patients, are_gone):
    add_visits(made, {tag: first}, {tag: second})
    if are_gone:
        shutil.rmtree(made.films)
    cells = made.cells("patient", "incident_oa")
    assert (len({it for it, _ in cells}), len({shared_id(it) for it, _ in cells})) == (patients, 1)
    assert any(it for _, it in cells) == (patients == 1)


def test_the_films_of_older_results_tell_people_children_and_other_parts(made, monkeypatch):
    add_visits(made, {"IssuerOfPatientID": "NORTH"}, {"IssuerOfPatientID": "SOUTH"})
    made.add("child", knee("R", 0), PatientID="7", PatientAge="017Y")
    made.add("hand", refused("no_knee"), PatientID="8", BodyPartExamined="HAND")
    films = [replace(it, marks=(), body_part="") for it in ResultsFolder(made.results).films()]
    monkeypatch.setattr(ResultsFolder, "films", lambda _: films)
    assert made.cells("patient") == [("42#1",), ("42#2",)]


def test_split_ids_are_counted_and_no_birth_date_is_kept(made):
    add_visits(made, *({"PatientBirthDate": it} for it in ("19480317", "19620905", "19480317")))
    counts = summarize(made.results, made.root / "out")["counts"]
    assert (counts["patients"], counts["split_ids"], counts["knees"]) == (2, 1, 2)
    kept = b"".join([*snapshot(made.results).values(), *snapshot(made.root / "out").values()])
    assert not any(it in kept for it in (b"19480317", b"1948-03-17"))


def test_a_film_that_may_be_of_either_person_joins_neither(made):
    add_visits(made, {"PatientSex": "F"}, {"PatientSex": "M"}, {})
    assert made.cells("patient") == [("42#1",), ("42#2",), ("42#3",)]


def test_a_table_joins_people_only_by_another_id(made):
    add_visits(made, {"PatientSex": "F"}, {"PatientSex": "M"})
    assert made.cells("patient", labels="file,patient\n0,42\n1,42") == [("42#1",), ("42#2",)]
    assert made.cells("patient", labels="file,patient\n0,P\n1,P") == [("P",), ("P",)]


@pytest.mark.parametrize("patient", ["0042", "42"])
def test_a_tables_id_goes_to_the_tag_that_is_spelled_like_it(made, patient):
    add_visits(made, {"PatientID": "0042"}, {})
    made.add("x.png", knee("L", 0))
    assert (patient, "L") in made.cells("patient", "side", labels=f"file,patient\nx.png,{patient}")


def test_one_image_under_two_ids_counts_for_neither_until_a_table_says_whose_it_is(made):
    for name in "ab":
        made.add(name, knee("R", 3), PatientID=name.upper(), pixels="same")
    made.add("c", knee("R", 1), PatientID="C")
    assert summarize(made.results, made.root / "out")["counts"]["films_left_out"]["disputed"] == 2
    assert made.cells("patient") == made.cells("patient", labels="file,patient\na,A\nb,B") == [("C",)]
    for table in ("file,patient\na,A", "file,patient\na,A\nb,A"):
        assert made.cells("patient", labels=table) == [("A",), ("C",)]
