import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_siamgap.anatomy.findings import Finding
from monai_siamgap.anatomy.margins import CENTRES, Margins
from monai_siamgap.measurements.joint_space import REMARKS, widths_of
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.radiographs.spacing import Spacing
from monai_siamgap.records.boxes import Box
from tests.inference.support import planted_plateaus

NOISE = np.random.default_rng(0).random((400, 400), np.float32)


def level(left_gap, right_gap, slope=0.0):
    tibia = 180 + slope * (CENTRES - 149.5)
    return Margins(tibia - np.where(CENTRES < 149.5, left_gap, right_gap), tibia, 24.5, 274.5)


def measure(film, box, fibula):
    return widths_of(level(10, 20), planted_plateaus(), Finding(crop_box=box, fibula=fibula), film)


@given(st.floats(2, 30), st.floats(2, 30), st.floats(-0.1, 0.1), st.floats(0.6, 1.6))
def test_calipers_and_the_plateau_are_true_lengths_at_any_tilt_and_pixel_shape(left, right, slope, taller):
    margins, pixel, cos = level(left, right, slope), (1, taller), np.cos(np.arctan(slope * taller))
    lengths = [it.length for it in margins.calipers(pixel)]
    assert lengths == pytest.approx([left * taller * cos, right * taller * cos], abs=0.02)
    assert [it.length for it in margins.mirrored().calipers(pixel)] == pytest.approx(lengths[::-1])
    assert margins.plateau(pixel) == pytest.approx(250 / cos)


def test_only_the_weight_bearing_part_counts_and_bone_on_bone_is_zero():
    margins = level(20, 20)
    margins.femur[[30, 120, 149, 268]] = 180  # an osteophyte or a spine touches
    assert [it.length for it in margins.calipers()] == [20, 20]
    margins.femur[70:80] = 182
    assert [it.length for it in margins.calipers()] == [0, 20]
    assert margins.mask().sum(0)[[10, 60, 75, 290]].tolist() == [0, 20, 0, 0]


@pytest.mark.parametrize(
    ("fibula", "column_mm", "expected"),
    [
        ("right", 0.3, {"jsw_medial_pct": 4, "jsw_lateral_pct": 8, "jsw_medial_mm": 3, "jsw_lateral_mm": 6}),
        ("left", 0.3, {"jsw_medial_pct": 8, "jsw_lateral_pct": 4, "jsw_medial_mm": 6, "jsw_lateral_mm": 3}),
        ("left", 0.14, {"jsw_medial_pct": 8, "jsw_lateral_pct": 4}),  # the film was shrunk, and kept its tag
        ("left", 25.4 / 96, {"jsw_medial_pct": 8, "jsw_lateral_pct": 4}),
        ("", 0.3, {}),
    ],
)
def test_compartments_need_a_fibula_and_millimetres_a_credible_spacing(fibula, column_mm, expected):
    film = Radiograph(NOISE, has_spacing=True, spacings=Spacing.stated(column_mm, "PixelSpacing"))
    values = measure(film, Box(50, 50, 349, 349), fibula).values
    assert {name: it for name, it in values.items() if name.startswith("jsw")} == pytest.approx(expected)


def test_a_plateau_that_runs_off_the_film_is_not_measured():
    assert measure(Radiograph(NOISE), Box(-20, 0, 279, 299), "left").values
    for box in (Box(-28, 0, 271, 299), Box(129, 0, 428, 299)):
        found = measure(Radiograph(NOISE), box, "left")
        assert (found.values, found.shapes, found.mask, found.remark) == ({}, (), None, REMARKS["no_outline"])
