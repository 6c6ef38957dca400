from datetime import date, timedelta

import numpy as np
import pytest

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.radiographs import read_radiograph
from monai_siamgap.radiographs.film_tags import FilmTags
from tests.support import dicom, save

PIXELS = np.eye(64, dtype=np.uint8)


def tags_of(**tags):
    return FilmTags.of(dicom(PIXELS, **tags))


@pytest.mark.parametrize(
    ("age", "birth", "is_child"),
    [
        ("017Y", "", True),
        ("200M", "", True),
        ("018Y", "", False),
        ("000Y", "", False),
        ("000D", "", False),
        ("", "", False),
        ("", "20060301", True),
        ("", "20060228", False),
        ("000Y", "20150101", True),
        ("", "20240229", False),
        ("061Y", "20200101", False),
    ],
)
def test_a_child_is_known_by_the_age_or_else_the_birth_date(age, birth, is_child):
    assert tags_of(PatientAge=age, PatientBirthDate=birth, StudyDate="20240229").is_child == is_child


def test_a_childs_film_is_refused(tmp_path):
    with pytest.raises(Refusal, match="under 18") as refusal:
        read_radiograph(save(dicom(PIXELS, PatientAge="009Y"), tmp_path / "a.dcm"))
    assert refusal.value.code == ReasonCode.CHILD


def test_the_marks_tell_birth_dates_apart_but_fit_every_year():
    def marks(day):
        return FilmTags(patient_id="1", birth_date=day).marks(["salt"])

    days = (date(1920, 1, 1) + timedelta(it) for it in range(80 * 365))
    assert {day.year for day in days if marks(day) == marks(date(1957, 6, 3))} == set(range(1920, 2000))
    assert len({marks(date(year, 1, 1)) for year in range(1902, 2010)}) == 108


@pytest.mark.parametrize("birth", ["", "19000101", "20240229", "99991231"])
def test_placeholders_leave_no_mark(birth):
    tags = tags_of(IssuerOfPatientID="UNKNOWN", PatientSex="O", PatientBirthDate=birth)
    assert tags.marks([])[1:] == ("", "", "")


@pytest.mark.parametrize(
    ("part", "study", "expected"),
    [
        ("KNEE", "HIP AND KNEE", "knee"),
        ("PELVIS", "HIP AND KNEE", "other"),
        ("", "Hand", "other"),
        ("EXTREMITY", "Knie", "knee"),
        ("LEG", "", ""),
        ("", "RX TORAX", "other"),
        ("", "Hip to ankle", ""),
        ("", "Femur and hip", ""),
        ("CHEST", "Knie links", ""),
        ("", "Thorax Dr Knie", ""),
        ("", "Chest kneeling", "other"),
        ("", "Fibular head", ""),
        ("LEG", "Knee", "knee"),
        ("", "Knee consent form", ""),
        ("POLVI", "", ""),
        ("UNKNOWN PART", "KNEE", "knee"),
        ("ANONYMIZED", "", ""),
        ("", "", ""),
    ],
)
def test_only_a_named_part_rules_a_knee_out(part, study, expected):
    assert tags_of(BodyPartExamined=part, StudyDescription=study).body_part == expected
