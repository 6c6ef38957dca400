import json
import os
from pathlib import Path

import pydicom
import pytest

from monai_siamgap import Bundle, Grader
from tests.support import Manual, needs, rows_by

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("retrained", [False, True])
def test_the_application_grades_a_mixed_study_as_predict_does(study, tmp_path, request, retrained):
    python = needs(os.environ.get("SIAMGAP_DEPLOY_PYTHON"), "SIAMGAP_DEPLOY_PYTHON, a Python with the App SDK")
    bundle = Bundle(request.getfixturevalue("two_grade_run") if retrained else None)
    if retrained:
        bundle.copy_to(tmp_path / "model")
    Manual("deploy.md", tmp_path, python).run("integrations.deploy")

    results = json.loads((tmp_path / "results/results.json").read_text())
    assert results["model"] == bundle.version
    assert results["unwritten"] == []
    expected = rows_by(Grader(bundle), *sorted(study.paths.values()))
    assert [row["status"] for row in expected] == ["refused", "graded"] * 2 + ["graded"]
    for row, other in zip(results["knees"], expected, strict=True):
        assert row | {"file": Path(row["file"]).name} == pytest.approx(
            other | {"file": Path(other["file"]).name}, abs=0.001
        )
    assert results["knees"][1]["jsw_medial_mm"] > 0
    written = [pydicom.dcmread(path) for path in tmp_path.glob("results/dicom/*.dcm")]
    assert sorted(it.Modality for it in written) == ["OT", "OT", "SR", "SR"]
    assert {it.StudyInstanceUID for it in written} == {study.films["one"].StudyInstanceUID}
