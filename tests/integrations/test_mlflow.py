import json
import shutil

import pytest
import requests

from monai_siamgap import Grader
from tests.support import Manual, probabilities, rows_by, wait_for
from tests.training.test_training import tracked

pytestmark = pytest.mark.slow


@pytest.fixture
def manual(gamma_run, tmp_path):
    (tmp_path / "siamgap-run").mkdir()
    shutil.copy(gamma_run / "mlflow.db", tmp_path / "siamgap-run")
    return Manual("mlflow.md", tmp_path, port=5000)


def test_the_logged_model_is_registered_loaded_and_served(manual, gamma_run, study):
    expected = probabilities(rows_by(Grader(gamma_run), study.paths["one"]))
    assert probabilities(json.loads(manual.run("register_model").splitlines()[-1])) == pytest.approx(
        expected, abs=0.001
    )
    with manual.serving("models serve") as url:
        served = json.loads(manual.run("invocations"))["predictions"]
        assert probabilities(served) == pytest.approx(expected, abs=0.001)
        assert served[0]["jsw_medial_mm"] == pytest.approx(study.expected["one"][0]["jsw_medial_mm"], abs=0.02)
        files = {"dataframe_records": [{"file": str(study.paths[name])} for name in ("shaft", "two")]}
        rows = requests.post(f"{url}/invocations", json=files).json()["predictions"]
    assert [(row["reason"], row["grade"] is None) for row in rows] == [
        (study.expected["shaft"][0]["reason"], True),
        ("", False),
        ("", False),
    ]


def test_the_ui_shows_the_run_and_its_pictures(manual, gamma_run, page):
    logged = tracked(gamma_run)[1].info
    with manual.serving("mlflow ui") as url:
        wait_for(lambda: requests.get(f"{url}/health").ok)
        page.goto(f"{url}/#/experiments/{logged.experiment_id}/runs/{logged.run_id}")
        page.get_by_text("data_fingerprint").first.wait_for(timeout=120_000)
        assert logged.run_name in page.inner_text("body")
        picture = requests.get(f"{url}/get-artifact", {"run_id": logged.run_id, "path": "validation/gradcam.png"})
    assert picture.content == (gamma_run / "validation/gradcam.png").read_bytes()
