from pathlib import Path

import numpy as np
import pytest

from monai_siamgap.anatomy.finder import locating_step
from monai_siamgap.anatomy.sides import Leg, knee_sides
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.radiographs.film_tags import FilmTags
from monai_siamgap.records.names import side_in_folder, side_in_text
from tests.support import dicom, grey, save

PIXELS = np.eye(64, dtype=np.uint8)
LEGS = {"<": Leg("left"), ">": Leg("right"), "?": Leg(), "-": Leg(has_knee=False)}
FACING, MIRRORED = {"PatientOrientation": ["L", "F"]}, {"PatientOrientation": ["R", "F"]}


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
    assert sides(name, tags, leg)[0][:2] == expected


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
    assert "".join(it.side or "?" for it in sides(name, tags, legs)) == expected


def test_knees_above_each_other_have_no_place_to_go_by():
    assert [it.side for it in sides("knees", None, "??", side_by_side=False)] == ["", ""]
    assert [it.side for it in sides("knees", {"Laterality": "R"}, "<<", side_by_side=False)] == ["R", "R"]


def test_the_orientation_turns_with_the_film():
    found = sides("knees", {"PatientOrientation": ["F", "L"]}, "<>", turns=3)
    assert found == [("L", "DICOM tag", False), ("R", "DICOM tag", False)]


@pytest.mark.parametrize(
    ("name", "tags", "legs", "expected"),
    [
        ("agreed", {"ImageLaterality": "R"} | FACING, "<", "R"),
        ("agreed in a mirror", {"ImageLaterality": "R"} | MIRRORED, ">", "R"),
        ("no fibula", {"ImageLaterality": "R"} | FACING, "?", "R"),
        ("mistagged", {"ImageLaterality": "R"} | FACING, ">", "?!"),
        ("mistagged in a mirror", {"Laterality": "R"} | MIRRORED, "<", "?!"),
        ("mistagged twice", {"Laterality": "R"} | FACING, ">>", "?!?!"),
        ("mistagged or mirrored", {"ImageLaterality": "R"}, ">", "R!"),
        ("described", {"SeriesDescription": "RIGHT KNEE"} | FACING, ">", "R!"),
        ("17_R.png", None, ">", "R!"),
        ("beside a part", {"ImageLaterality": "R"}, "<-", "R?"),
        ("mirrored beside a part", {"ImageLaterality": "L"}, "<-", "?!?"),
        ("mirrored beside a part", {"ImageLaterality": "R"}, "->", "??!"),
        ("known to be mirrored beside a part", {"ImageLaterality": "L"} | MIRRORED, "<-", "L?"),
        ("mistagged beside a part", {"ImageLaterality": "L"} | FACING, "<-", "?!?"),
        ("17_R.png", None, "->", "?L!"),
        ("one of a pair mirrored", {"ImageLaterality": "B"}, "<<", "RL!"),
    ],
)
def test_a_conflict_with_the_fibula_is_marked_and_no_place_overrules_a_tag(name, tags, legs, expected):
    assert "".join((it.side or "?") + "!" * it.conflicts for it in sides(name, tags, legs)) == expected


@pytest.mark.parametrize("locate", [True, False])
def test_a_conflict_shows_in_the_table(grader, crops, tmp_path, locate):
    left = grey(crops[0])
    cases = ({"Laterality": "L"}, {"Laterality": "R"}, {"Laterality": "R"} | FACING)
    files = [save(dicom(left, **tags), tmp_path / f"{number}.dcm") for number, tags in enumerate(cases)]
    finder = locating_step(grader.bundle.build("preprocessing"))
    rows = [row for file in files for row in finder.find(file, locate).rows()]
    assert [(row["side"], row["side_conflict"]) for row in rows] == [("L", 0), ("R", 1), ("", 1)]
