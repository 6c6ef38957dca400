import json

import pytest

from tests.support import read_rows

pytestmark = pytest.mark.slow


def test_the_demo_learns_and_says_what_it_is(demo):
    folder, printed = demo
    assert "not real knees" in printed.splitlines()[-2] and "nothing about accuracy" in printed.splitlines()[-2]
    assert printed.splitlines()[-1].endswith("predictions/report.html")
    assert json.loads((folder / "evaluation/metrics.json").read_text())["metrics"]["quadratic_kappa"]["value"] > 0.8


def test_the_demo_finds_grades_and_measures_its_knees_and_refuses_a_film(demo):
    *knees, refused = read_rows(demo[0] / "predictions/predictions.csv")
    assert [(row["status"], row["side"]) for row in knees] == [("graded", side) for side in "RLRLRLRLLL"]
    assert all(0 < float(row["jsw_medial_mm"]) < float(row["jsw_lateral_mm"]) < 8 for row in knees)
    assert refused["reason_code"] == "no_knee"


def test_the_demo_ends_with_a_cohort_summary(demo):
    folder, printed = demo
    summary = json.loads((folder / "cohort/summary.json").read_text())
    assert summary["is_shipped_model"] and summary["located"] and summary["agreement"]["knees"] == 10
    later = [row for row in read_rows(folder / "cohort/knees.csv") if row["visit"] == "2"]
    assert sorted(row["grade_change"] for row in later) == ["0", "1", "1", "1", "1"]
    changes = {row["side"]: row["jsw_medial_mm_change"] for row in later if row["patient"] == "DEMO-2"}
    assert float(changes["R"]) < -1
    assert changes["L"] == ""  # averaging has blurred its first visit's rim
    assert printed.splitlines()[-4].endswith("cohort/summary.html")
