import pytest

from monai_siamgap.records.measurements import MeasurementResult
from monai_siamgap.study.summarizing import summarize
from tests.study.made_up import MadeUp, knee
from tests.support import read_rows

CHANGES = "jsw_medial_pct_change", "jsw_medial_mm_change"


@pytest.fixture
def made(tmp_path):
    return MadeUp(tmp_path)


def visit(made, year, medial, source="PixelSpacing", side="R", patient="1", plateau=80, version="1"):
    """A knee whose lateral width is 7 %."""
    values = {} if medial is None else {"jsw_medial_pct": medial, "jsw_lateral_pct": 7.0}
    if values and source:
        values |= {name.replace("pct", "mm"): round(plateau / 100 * it, 2) for name, it in values.items()}
        values |= {"spacing_source": source, "plateau_mm": plateau}
    record = knee(side, 2, joint_space=MeasurementResult(values, version=version))
    made.add(f"{patient}{side}-{year}", record, PatientID=patient, StudyDate=f"{year}0101")


def test_change_counts_from_the_first_measured_visit_and_millimetres_need_one_source(made):
    visit(made, 2019, None)
    visit(made, 2020, 5.0)
    visit(made, 2021, 4.0, "ImagerPixelSpacing")
    visit(made, 2022, 3.0, "")
    visit(made, 2023, 0.0)
    visit(made, 2024, 5.0, plateau=56)
    assert made.cells("jsw_medial_mm", "spacing_source", *CHANGES) == [
        (None, None, None, None),
        (4, "PixelSpacing", 0, 0),
        (3.2, "ImagerPixelSpacing", -1, None),
        (None, None, -2, None),
        (0, "PixelSpacing", -5, -4),
        (2.8, "PixelSpacing", 0, None),
    ]


def test_a_rejected_knee_has_no_widths_and_one_without_a_side_no_change(made):
    for year, medial in ((2020, 5.0), (2021, 4.0), (2022, 3.5)):
        visit(made, year, medial)
    made.read("1R-2020", "replaced")
    visit(made, 2020, 5.0, side="", patient="2")
    visit(made, 2021, 4.0, side="", patient="2")
    assert made.cells("jsw_medial_pct", *CHANGES) == [
        (None, None, None),
        (4, 0, 0),
        (3.5, -0.5, -0.4),
        (5, None, None),
        (4, None, None),
    ]


def test_the_summary_has_the_mean_change_to_the_last_measured_visit(made, tmp_path):
    for patient in "123":
        visit(made, 2020, 5.0, patient=patient)
    assert "joint_space_change" not in summarize(made.results, tmp_path / "baseline")
    visit(made, 2021, 4.9)
    visit(made, 2022, 4.0)
    visit(made, 2023, None)
    visit(made, 2022, 3.0, "header", patient="2")
    summary = summarize(made.results, tmp_path / "out")
    change = summary["joint_space_change"]
    assert (change["jsw_medial_pct"]["knees"], change["jsw_medial_pct"]["mean"]["value"]) == (2, -1.5)
    assert [change["jsw_medial_mm"][it] for it in ("knees", "patients", "mean")] == [1, 1, None]
    assert any(it.endswith("by cause: no value, 1; spacing, 1.") for it in summary["cautions"])
    assert "−1.50 (−7.85 to 4.85)" in (tmp_path / "out/summary.html").read_text()
    widths = [f"jsw_{part}_{unit}" for unit in ("pct", "mm") for part in ("medial", "lateral")]
    last = ["file", *widths, *(f"{name}_change" for name in widths), "spacing_source", "joint_space_version"]
    last += ["side_conflict", "is_knee", "first_visit", "years_since_baseline", "progressed", "width_source"]
    assert list(read_rows(tmp_path / "out/knees.csv")[0])[-len(last) :] == last


def test_widths_by_two_versions_have_no_change(made, tmp_path):
    for patient, version in (("1", "1"), ("2", "2")):
        visit(made, 2020, 5.0, patient=patient)
        visit(made, 2021, 4.0, patient=patient, version=version)
    assert made.cells("joint_space_version", CHANGES[0]) == [("1", 0), ("1", -1), ("1", 0), ("2", None)]
    summary = summarize(made.results, tmp_path / "out")
    counts = summary["measurements"]["joint_space"]
    assert [counts[it] for it in ("versions", "followed", "mixed_versions")] == [{"1": 3, "2": 1}, 2, 1]
    assert summary["joint_space_change"]["jsw_medial_pct"]["knees"] == 1
    (caution,) = [it for it in summary["cautions"] if "no change" in it]
    assert "different versions measured their visits: 1." in caution
