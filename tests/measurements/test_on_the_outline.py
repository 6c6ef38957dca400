"""The fixed widths, the rim distance and the convergence angle."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from monai_siamgap import UserError
from monai_siamgap.anatomy.margins import CENTRES, Margins
from monai_siamgap.anatomy.moves import Move
from monai_siamgap.measurements import ConvergenceAngle, FixedWidth, RimDistance
from monai_siamgap.measurements.base import Measurements
from monai_siamgap.measurements.joint_space import REMARKS
from scripts.measure_landmarks import against_people, angle_differences
from tests.inference.support import PlantedWidth, planted_plateaus, planted_reading
from tests.support import dicom, grey, rows_by, save


def row_of(tmp_path, fibula="right"):
    film = dicom(np.eye(299, dtype=np.uint8), PixelSpacing=[0.4, 0.4])
    return planted_reading(
        film, tmp_path, fibula=fibula, others=[FixedWidth(), RimDistance(), ConvergenceAngle()]
    ).rows()[0]


def test_a_planted_joint_has_its_known_values(tmp_path):
    row, mirrored = row_of(tmp_path), row_of(tmp_path, "left")
    assert (row["jsw_medial_fixed_mm"], row["jsw_lateral_fixed_mm"], row["rim_distance_mm"]) == (6.4, 3.2, 1.2)
    assert (row["jsw_medial_fixed_pct"], row["rim_distance_pct"]) == (7.27, 1.36)
    opening = np.degrees(np.arctan(8 / (0.68 * 220)))
    assert (row["jlca_deg"], mirrored["jlca_deg"]) == pytest.approx((-opening, opening), abs=0.01)


def test_a_floor_that_is_a_guess_costs_its_own_compartment_and_the_angle(tmp_path, monkeypatch):
    monkeypatch.setattr(PlantedWidth, "plateaus", planted_plateaus(rim=20, trusted=(False, True)))
    empty = {name for name, cell in row_of(tmp_path).items() if cell is None}
    assert empty == {"jsw_medial_pct", "jsw_medial_mm", "jsw_medial_fixed_pct", "jsw_medial_fixed_mm", "jlca_deg"}


@given(st.floats(-12, 12), st.floats(0.7, 1.4), st.floats(2, 25), st.floats(2, 25))
def test_fixed_widths_are_the_same_on_a_turned_crop_with_oblong_pixels(degrees, taller, left, right):
    margins = Margins(176 - np.interp(CENTRES, (40, 260), (left, right)), np.full(len(CENTRES), 176.0), 40, 260)
    moved = Move.of(taller=taller, degrees=degrees).margins(margins)
    lengths = [it.length for it in moved.fixed_calipers((1, 1 / taller))]
    assert lengths == pytest.approx([0.84 * left + 0.16 * right, 0.16 * left + 0.84 * right], abs=0.1)


def test_a_measurement_needs_the_one_it_builds_on_and_follows_its_version(grader):
    with pytest.raises(UserError, match="fixed_width needs joint_space above it"):
        Measurements([FixedWidth()])
    root = str(grader.bundle.root)

    class Improved(PlantedWidth):
        version = "3"

    one, other = (Measurements([kind(bundle=root), FixedWidth()]).infos[1] for kind in (PlantedWidth, Improved))
    assert one.version != other.version


def test_a_squashed_film_keeps_its_grade_and_has_no_widths(grader, whole_film, tmp_path):
    film = Image.open(whole_film).convert("L")
    squashed = np.asarray(film.resize((film.width, round(0.6 * film.height))))
    told, stale = (save(dicom(squashed, PixelSpacing=[it, 0.3]), tmp_path / f"{it}.dcm") for it in (0.5, 0.3))
    assert grader(told)[0].value("joint_space", "jsw_medial_pct") > 0
    for file in (stale, save(dicom(squashed), tmp_path / "untold.dcm")):
        (knee,) = grader(file)
        assert (knee.status, knee.measurements["joint_space"].remark) == ("graded", REMARKS["distorted"])
        assert [name for name, it in knee.measurements.items() if it.values] == ["severity"]


def test_the_severity_is_the_expected_grade(grader, crops):
    (row,) = rows_by(grader, crops[5])
    assert row["severity"] == pytest.approx(sum(grade * row[f"p_kl{grade}"] for grade in range(5)), abs=0.001)


def test_the_angle_stands_a_mirror_a_turn_and_oblong_pixels(grader, whole_film, tmp_path):
    found = angle_differences(grader, [whole_film], tmp_path)
    assert [len(it) for it in found.values()] == [1, 2, 1]
    assert np.concatenate(list(found.values())).max() <= 0.3


def test_a_rim_on_the_femur_gives_no_wide_joint(grader, data):
    (row,) = rows_by(grader, data / "whole-films/391d3d9307.jpg")
    assert (row["status"], row["jsw_medial_pct"], row["jsw_medial_fixed_pct"]) == ("graded", None, None)


@pytest.mark.slow
def test_the_fixed_widths_and_the_angle_agree_with_peoples_landmarks(grader, data):
    figures = {name: it["value"] for name, it in against_people(grader, data)}
    assert figures["jsw_medial_fixed_pct, correlation"] >= 0.91
    assert figures["jsw_lateral_fixed_pct, correlation"] >= 0.86
    assert figures["jlca_deg, mean error"] <= 0.75


@pytest.mark.parametrize("turns", [0, 1])
def test_a_pixel_spacing_of_a_false_shape_hides_no_good_tag(grader, whole_film, tmp_path, turns):
    tags = {"ImagerPixelSpacing": [0.3, 0.3]}
    films = [dicom(np.rot90(grey(whole_film), turns), **tags | more) for more in ({}, {"PixelSpacing": [0.6, 0.3]})]
    plain, false = rows_by(grader, *(save(it, tmp_path / f"{at}.dcm") for at, it in enumerate(films)))
    assert plain["jsw_medial_mm"]
    assert false == plain | {"file": false["file"]}
