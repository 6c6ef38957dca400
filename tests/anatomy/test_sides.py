from pathlib import Path

import numpy as np
import pytest

from monai_siamgap.anatomy.sides import Leg, knee_sides
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.radiographs.film_tags import FilmTags
from monai_siamgap.records.names import side_in_folder, side_in_text
from tests.support import dicom

PIXELS = np.eye(64, dtype=np.uint8)
LEGS = {"<": Leg("left"), ">": Leg("right"), "?": Leg(), "-": Leg(has_knee=False)}
MIRRORED = {"PatientOrientation": ["R", "F"]}


def sides(name, tags, legs, side_by_side=None, turns=0):
    film = Radiograph(PIXELS, tags=FilmTags.of(tags and dicom(PIXELS, **tags)), turns=turns)
    return knee_sides(film, Path("/", name), [LEGS[leg] for leg in legs], len(legs) == 2 and side_by_side is None)


@pytest.mark.parametrize(
    ("side", "texts"),
    [
        ("L", ["9001695L", "9001695_L_AP", "LeftKnee", "knee_l", "17 L knee", "Knie links ap", "XR KNEE LT 2 VIEWS"]),
        ("R", ["right knee", "17-r", "kneeR", "GENOU DROIT", "P01_rechts", "Test_Case_L_right"]),
        ("", ["Test_Case_L", "Smith John R", "smith_r_2020", "17_L_Smith", "bright", "left_and_right", "17_R_L"]),
        ("", ["0123456789abcdef0l", "Wright", "17_lat", "Anna_Links_01", "AP UP-RIGHT", "KNEE RIGHT WITH COMPARISON"]),
    ],
)
def test_a_lone_letter_counts_only_where_it_cannot_be_an_initial(side, texts):
    assert {text: side_in_text(text) for text in texts} == dict.fromkeys(texts, side)


def test_a_folder_counts_only_if_it_names_little_but_a_side():
    names = {"Left": "L", "P07 right knee AP": "R", "left over": "", "right and left": "", "L": "", "all rights": ""}
    assert {name: side_in_folder(name) for name in names} == names


@pytest.mark.parametrize(
    ("name", "tags", "leg", "expected"),
    [
        ("17_L.dcm", {"Laterality": "R", "SeriesDescription": "left"}, ">", ("R", "DICOM tag")),
        ("knee", {"ImageLaterality": "U", "Laterality": "L"}, "?", ("L", "DICOM tag")),
        ("17_L.dcm", {"ImageLaterality": "R", "Laterality": "L"}, "<", ("", "")),
        ("17_L.dcm", {"SeriesDescription": "KNEE RIGHT AP"}, "?", ("R", "DICOM description")),
        ("right/series/17_L.png", None, "?", ("R", "folder name")),
        ("left/17_L.dcm", {"StudyDescription": "right knee"}, "<", ("", "")),
        ("left knee/contralateral/1.png", None, "<", ("R", "anatomy")),
        ("17_L.png", None, "<", ("L", "file name")),
        ("Test_Case_L.png", None, "<", ("R", "anatomy")),
        ("knee.dcm", MIRRORED, "<", ("L", "anatomy")),
        ("knee.png", None, "?", ("", "")),
    ],
)
def test_one_knee_takes_its_side_from_the_best_evidence(name, tags, leg, expected):
    assert sides(name, tags, leg) == [expected]


@pytest.mark.parametrize(
    ("name", "tags", "legs", "expected"),
    [
        ("17_L.png", None, "<>", "RL"),
        ("knees", MIRRORED, "<>", "LR"),
        ("knees", {"ImageOrientationPatient": [-1, 0, 0, 0, 0, -1]}, "??", "LR"),
        ("mistagged pair", {"ImageLaterality": "L"}, "<>", "RL"),
        ("one knee twice", {"ImageLaterality": "L"}, ">>", "LL"),
        ("one knee twice, mirrored", {"ImageLaterality": "R"}, ">>", "RR"),
        ("one knee twice", None, "<<", "RR"),
        ("pair or twice", {"ImageLaterality": "L"}, "?>", "??"),
        ("swapped", None, "><", "LR"),
        ("17_R.png", None, "->", "?L"),
        ("cut off", {"ImageLaterality": "B"}, "-?", "RL"),
        ("beside a lateral view", {"ImageLaterality": "B"}, ">-", "L?"),
        ("beside its lateral view", {"ImageLaterality": "L"}, ">-", "L?"),
    ],
)
def test_two_legs_are_a_pair_only_if_their_anatomy_allows(name, tags, legs, expected):
    assert "".join(side or "?" for side, _ in sides(name, tags, legs)) == expected


def test_knees_above_each_other_have_no_place_to_go_by():
    assert [side for side, _ in sides("knees", None, "??", side_by_side=False)] == ["", ""]
    assert [side for side, _ in sides("knees", {"Laterality": "R"}, "<<", side_by_side=False)] == ["R", "R"]


def test_the_orientation_turns_with_the_film():
    assert sides("knees", {"PatientOrientation": ["F", "L"]}, "<>", turns=3) == [("L", "DICOM tag"), ("R", "DICOM tag")]
