"""The joint space in DICOM results."""

import highdicom as hd
import numpy as np
import pydicom
import pytest

from monai_siamgap import predict
from monai_siamgap.measurements.joint_space import REMARKS
from tests.inference.support import with_planted_outlines
from tests.support import dicom, dicom_errors, grey, read_rows, save


@pytest.fixture
def results(grader, tmp_path):
    """Grades a film, and gives its row, its report's content and its capture's pixels."""

    def results(film, name="out"):
        summary = predict(save(film, tmp_path / f"{name}.dcm"), tmp_path / name, grader, report=False, dicom=True)
        capture, report = sorted(tmp_path.glob(f"{name}/dicom/*.dcm"))
        assert dicom_errors(capture) == dicom_errors(report) == []
        return read_rows(summary.table)[0], hd.sr.srread(report).content, pydicom.dcmread(capture).pixel_array

    return results


def comment(group):
    return hd.sr.utils.find_content_items(group[0], value_type="TEXT")[-1].value


def groups_of(content, finding="JOINT_SPACE"):
    return [it for it in content.get_image_measurement_groups() if it.finding_type.value == finding]


def calipers(content):
    return [group.get_measurements()[0].referenced_coordinates[0] for group in groups_of(content)]


def outline_pixels(capture):
    return (capture == (0, 255, 255)).all(2).sum()


def test_the_widths_have_units_sites_and_calipers_on_the_stored_pixels(results, grader, whole_film, monkeypatch):
    with_planted_outlines(grader, monkeypatch)
    pixels = grey(whole_film)
    row, upright, capture = results(dicom(pixels, ImagerPixelSpacing=[0.33, 0.3], Laterality="L"))
    groups = groups_of(upright)
    for name, group, caliper in zip(("medial", "lateral"), groups, calipers(upright), strict=True):
        (site,) = group.finding_sites
        assert (site.laterality.meaning, site.topographical_modifier.meaning) == ("Left", name.title())
        widths = {it.unit.value: it.value for it in group.get_measurements()}
        assert widths == {"mm": float(row[f"jsw_{name}_mm"]), "%": float(row[f"jsw_{name}_pct"])}
        assert np.hypot(*np.diff(caliper.value, axis=0)[0] * (0.3, 0.33)) == pytest.approx(widths["mm"], abs=0.01)
        assert comment(group).startswith(REMARKS["ImagerPixelSpacing"])
    assert float(row["jsw_medial_pct"]) > float(row["jsw_lateral_pct"]) and outline_pixels(capture) > 500

    turned = dicom(np.rot90(pixels), ImagerPixelSpacing=[0.3, 0.33], PatientOrientation=["F", "R"])
    for before, after in zip(calipers(upright), calipers(results(turned, "turned")[1]), strict=True):
        x, y = before.value.T
        assert after.value == pytest.approx(np.c_[y, pixels.shape[1] - x], abs=0.01)


def test_the_other_measurements_have_the_values_of_the_table(results, grader, whole_film, monkeypatch):
    with_planted_outlines(grader, monkeypatch)
    row, content, _ = results(dicom(grey(whole_film), PixelSpacing=[0.3, 0.3]))
    for finding, columns in {
        "SEVERITY": ["severity"],
        "FIXED_WIDTH": [f"jsw_{part}_fixed_{unit}" for part in ("medial", "lateral") for unit in ("mm", "pct")],
        "RIM": ["rim_distance_mm", "rim_distance_pct"],
        "CONVERGENCE": ["jlca_deg"],
    }.items():
        values = [it.value for group in groups_of(content, finding) for it in group.get_measurements()]
        assert values == [float(row[name]) for name in columns]


def test_bone_on_bone_is_a_point_of_width_0_and_no_spacing_gives_no_millimetres(
    results, grader, whole_film, monkeypatch
):
    with_planted_outlines(grader, monkeypatch, gaps=(0, 12))
    _, content, _ = results(dicom(grey(whole_film)))
    medial, _ = groups_of(content)
    assert [(it.value, it.unit.value) for it in medial.get_measurements()] == [(0, "%")]
    assert [it.GraphicType for it in calipers(content)] == ["POINT", "POLYLINE"]
    assert comment(medial).startswith(REMARKS["no_spacing"])


def test_a_knee_without_widths_keeps_its_grade_and_says_why(results, grader, crops, monkeypatch):
    with_planted_outlines(grader, monkeypatch, doubt=np.inf)
    row, content, capture = results(dicom(grey(crops[0])))
    (knee,) = content.get_planar_roi_measurement_groups()
    assert knee.get_qualitative_evaluations()[0].value.value == f"KL{row['grade']}"
    assert comment(knee).startswith(REMARKS["no_outline"])
    assert [it.finding_type.value for it in content.get_image_measurement_groups()] == ["SEVERITY"]
    assert not outline_pixels(capture)
