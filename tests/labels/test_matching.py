import numpy as np
import pytest

from monai_siamgap.labels.matching import Labels
from monai_siamgap.labels.tables import Row
from monai_siamgap.radiographs.film_tags import FilmTags
from tests.support import dicom, save

BY_PATIENT = Labels(Row(patient=name, side="R", grade="2") for name in ("1", "2", "P001", "9000001"))
BY_FILE = Labels([Row(file="v1\\a", grade="1", patient="A"), Row(file="b.dcm", grade="2", patient="B")])
BY_FULL_PATH = Labels([Row(file="D:\\Study\\Films\\v1\\a.dcm", grade="1", patient="A")])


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
    assert labels.for_film(film, tmp_path / "films", FilmTags.read(film)).patient == patient


def test_a_folder_of_the_same_name_does_not_lend_its_grades(tmp_path):
    ours, theirs = (save(dicom(np.zeros((2, 2), np.uint8)), tmp_path / site / "films/1.dcm") for site in "AB")
    for names in ([str(theirs)], ["D:/A/films/1.dcm", "D:/B/films/1.dcm"]):
        match = Labels(Row(file=name, grade="2") for name in names).for_film(ours, ours.parent, FilmTags.read(ours))
        assert (match.named, match.rows, match.patient) == ([], [], "")
