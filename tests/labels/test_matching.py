import numpy as np
import pytest

from monai_siamgap.labels.matching import Labels
from monai_siamgap.labels.tables import LabelRow
from monai_siamgap.labels.visits import in_visit_order, visit_label
from monai_siamgap.radiographs.film_tags import FilmTags
from tests.support import dicom, save

BY_PATIENT = Labels([LabelRow(name, patient=name, side="R") for name in ("1", "2", "P001", "9000001")])
BY_FILE = Labels([LabelRow("2", file="v1\\a", patient="A"), LabelRow("3", file="b.dcm", patient="B")])
BY_FULL_PATH = Labels([LabelRow("2", file="D:\\Study\\Films\\v1\\a.dcm", patient="A")])


@pytest.mark.parametrize(
    ("labels", "name", "tagged", "patient"),
    [
        (BY_PATIENT, "77/1.dcm", "77", ""),
        (BY_PATIENT, "77/1.dcm", "", ""),
        (BY_PATIENT, "2/1.dcm", "2", "2"),
        (BY_PATIENT, "2/77_R.dcm", "", ""),
        (BY_PATIENT, "1_R.dcm", "2", ""),
        (BY_PATIENT, "001_R.dcm", "anonymous", "1"),
        (BY_PATIENT, "P001-knee-R.dcm", "", "P001"),
        (BY_PATIENT, "visit/9000001/IM0001", "", "9000001"),
        (BY_PATIENT, "2024-02-29_P001_R.dcm", "", "P001"),
        (BY_PATIENT, "77/20240229_1.dcm", "", ""),
        (BY_FILE, "v1/a.png", "", "A"),
        (BY_FILE, "v2/a.png", "", ""),
        (BY_FILE, "converted/b.png", "", "B"),
        (BY_FULL_PATH, "v1/a.dcm", "", "A"),
        (BY_FULL_PATH, "a.dcm", "", ""),
    ],
)
def test_a_film_gets_only_its_own_patients_rows(tmp_path, labels, name, tagged, patient):
    film = save(dicom(np.zeros((2, 2), np.uint8), PatientID=tagged), tmp_path / "films" / name)
    match = labels.for_film(film, tmp_path / "films", FilmTags.read(film))
    assert [row.patient for row in match.rows] == [patient] * bool(patient)


def test_a_folder_of_the_same_name_does_not_lend_its_grades(tmp_path):
    ours, theirs = (save(dicom(np.zeros((2, 2), np.uint8)), tmp_path / site / "films/1.dcm") for site in "AB")
    for names in ([str(theirs)], ["D:/A/films/1.dcm", "D:/B/films/1.dcm"]):
        match = Labels([LabelRow(name, file=name) for name in names]).for_film(ours, ours.parent, FilmTags.read(ours))
        assert (match.named, match.rows) == ([], [])


@pytest.mark.parametrize(
    "labels",
    [
        ("Screening", "BL", "Day 30", "6 weeks", "Month 6", "1 year", "48m"),
        ("V00", "V2", "visit 10"),
        ("pre-op", "post-op"),
        ("2019", "2020"),
    ],
)
def test_visits_are_ordered_by_what_their_labels_mean(labels):
    spelled = list(map(visit_label, labels))
    assert in_visit_order(sorted(spelled)) == in_visit_order(spelled[::-1]) == spelled


@pytest.mark.parametrize(
    "labels", [("March", "April"), ("March 2019", "October 2019"), ("V2", "12m"), ("0.5 years", "1.5 years")]
)
def test_other_labels_stay_apart_and_get_no_order(labels):
    spelled = set(map(visit_label, labels))
    assert (len(spelled), in_visit_order(spelled)) == (2, [])


def test_a_day_before_the_start_is_not_a_day_after_it():
    assert visit_label("Day -7") != visit_label("Day 7") == visit_label("Day-7")
