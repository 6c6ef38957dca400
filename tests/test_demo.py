import json

import pytest

from tests.support import read_rows

pytestmark = pytest.mark.slow


def test_the_demo_learns_reports_and_says_what_it_is(demo):
    folder, printed = demo
    assert "not real knees" in printed.splitlines()[-2]
    assert printed.splitlines()[-1].endswith("predictions/report.html")
    assert json.loads((folder / "evaluation/metrics.json").read_text())["metrics"]["quadratic_kappa"]["value"] > 0.8
    assert [row["status"] for row in read_rows(folder / "predictions/predictions.csv")] == ["graded"] * 30
    assert "Nothing checked that they show real knees" in (folder / "predictions/report.html").read_text()


def test_the_demo_ends_with_a_cohort_summary(demo):
    folder, printed = demo
    summary = json.loads((folder / "cohort/summary.json").read_text())
    assert summary["prevalence"]["value"] == 0.6  # three of the five grades
    assert summary["agreement"]["knees"] == len(read_rows(folder / "cohort/knees.csv")) == 30
    assert printed.splitlines()[-4].endswith("cohort/summary.html")
