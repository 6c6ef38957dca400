import numpy as np
import pytest
from PIL import Image

from monai_siamgap.demo import mean_knee, one_leg, two_legs
from scripts.make_mean_knees import mean_of, outlined
from tests.support import probabilities, rows_by


def rows_of(grader, pictures, folder):
    """The rows of some pictures, under names that tell no side."""
    paths = [folder / f"{index}.png" for index in range(len(pictures))]
    for path, pixels in zip(paths, pictures, strict=True):
        Image.fromarray(pixels).save(path)
    return rows_by(grader, *paths)


@pytest.mark.parametrize(("variant", "side"), [(0, "L"), (1, "R")])
def test_each_gets_a_side_from_its_anatomy_widths_and_a_rising_grade(grader, tmp_path, variant, side):
    rows = rows_of(grader, [mean_knee(grade, variant, side) for grade in range(5)], tmp_path)
    assert [(row["status"], row["side"], row["side_source"]) for row in rows] == [("graded", side, "anatomy")] * 5
    assert all(0 < row["jsw_medial_pct"] < row["jsw_lateral_pct"] for row in rows)
    assert rows[4]["jsw_medial_pct"] < rows[3]["jsw_medial_pct"] < rows[2]["jsw_medial_pct"]
    assert (np.diff(probabilities(rows) @ np.arange(5)) > 0).all()


def test_the_locator_finds_the_knees_on_films_of_one_leg_and_of_two(grader, tmp_path):
    crops = [mean_knee(1, side="R"), mean_knee(0, side="R"), mean_knee(3)]
    rows = rows_of(grader, [one_leg(crops[0]), two_legs(*crops[1:])], tmp_path)
    assert [(row["side"], row["grade"]) for row in rows] == [("R", 1), ("R", 0), ("L", 3)]
    for row, alone in zip(rows, rows_of(grader, crops, tmp_path), strict=True):
        assert row["x1"] - row["x0"] == pytest.approx(299, rel=0.05)
        assert row["jsw_medial_pct"] == pytest.approx(alone["jsw_medial_pct"], rel=0.05)


def test_a_mean_of_unlike_joint_spaces_keeps_sharp_margins():
    masks = np.zeros((2, 299, 299), bool)
    masks[0, 150:160, 30:250] = masks[1, 170:190, 50:270] = True
    expected = np.zeros((299, 299), bool)
    expected[160:175, 40:260] = True
    mean = mean_of([outlined(255 * mask, mask) for mask in masks])
    assert np.array_equal(mean > 170, expected) and np.array_equal(mean > 85, expected)
