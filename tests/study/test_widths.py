import numpy as np
import pytest
from monai_siamgap.study.widths import WIDTH_COLUMNS
from scipy import stats

from monai_siamgap.stats.intervals import clustered_mean
from monai_siamgap.study.summarizing import summarize
from tests.study.made_up import MadeUp, knee
from tests.support import read_rows

CHANGES = "jsw_medial_pct_change", "jsw_medial_mm_change"


@pytest.fixture
def made(tmp_path):
    return MadeUp(tmp_path)


def visit(made, year, medial, source="PixelSpacing", side="R", patient="1", plateau=80):
    """A knee whose lateral width is 7 %."""
    widths = {} if medial is None else {"jsw_medial_pct": medial, "jsw_lateral_pct": 7.0}
    widths |= {name.replace("pct", "mm"): round(plateau / 100 * it, 2) for name, it in widths.items() if source}
    row, note = knee(side, 2) | widths, {"spacing_source": source}
    made.add(f"{patient}{side}-{year}", row, note=note, PatientID=patient, StudyDate=f"{year}0101")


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
    assert change["jsw_medial_mm"] == {"knees": 1, "patients": 1, "mean": None}
    assert any("no change in millimetres" in it for it in summary["cautions"])
    assert "−1.50 (−7.85 to 4.85)" in (tmp_path / "out/summary.html").read_text()
    assert tuple(read_rows(tmp_path / "out/knees.csv")[0])[-10:] == ("file", *WIDTH_COLUMNS)


def test_a_patients_knees_count_as_one_piece_of_evidence():
    values = np.random.default_rng(0).normal(size=8)
    found = clustered_mean(values.repeat(2), np.arange(8).repeat(2) * 3)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(expected, abs=1e-4)
