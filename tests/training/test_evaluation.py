import json
import shutil

import pytest

from monai_siamgap import Bundle, Grader, UserError
from monai_siamgap.workflow import run_config
from tests.support import probabilities, read_rows, rows_by


def evaluate(bundle, dataset, output, **overrides):
    settings = {"dataset_dir": dataset, "output_dir": output, "check_crops": False} | overrides
    return run_config(Bundle(bundle), "train.yaml", "evaluate.yaml", **settings)


def test_evaluation_takes_the_test_split_and_agrees_with_grading(run, phantoms, tmp_path, caplog):
    caplog.set_level("INFO", "monai_siamgap")
    summary = evaluate(run, phantoms, tmp_path)
    assert summary == json.loads((tmp_path / "metrics.json").read_text())
    assert summary["split"] == "test"
    assert "Evaluated on the test split" in caplog.text
    assert all(metric.keys() == {"value", "low", "high"} for metric in summary["metrics"].values())
    assert {path.name for path in tmp_path.glob("*.png")} == {"confusion.png", "roc.png", "calibration.png"}
    assert {path.stem for path in tmp_path.glob("*.svg")} == {"confusion", "roc", "calibration"}
    rows = read_rows(tmp_path / "knees.csv")
    assert (rows[0]["patient"], rows[0]["side"]) == ("phantom-test-0000", "")
    graded = rows_by(Grader(run, locate=False), *(phantoms / row["file"] for row in rows))
    assert probabilities(rows) == pytest.approx(probabilities(graded), abs=1e-4)
    with pytest.raises(UserError, match="already holds"):
        evaluate(run, phantoms, tmp_path)


def test_without_a_test_split_it_repeats_the_bundles_own_metrics(two_grade_run, phantoms, tmp_path):
    dataset = shutil.copytree(phantoms, tmp_path / "data", ignore=shutil.ignore_patterns("test"))
    summary = evaluate(two_grade_run, dataset, tmp_path / "out")
    assert (summary["split"], summary["grades"], summary["knees"]) == ("val", [0, 2], 4)
    assert summary["metrics"] == Bundle(two_grade_run).metadata["validation"]["metrics"]


def test_a_model_is_not_evaluated_on_its_training_knees(run, phantoms, tmp_path):
    with pytest.raises(UserError, match="one of this model's training knees"):
        evaluate(run, phantoms / "train", tmp_path, split="all")


@pytest.mark.slow
def test_the_shipped_metrics_are_those_of_the_shipped_weights(data, tmp_path):
    summary, metadata = evaluate(None, data / "oai-crops", tmp_path, split="val", check_crops=True), Bundle().metadata
    card = (Bundle().root / "docs/README.md").read_text()
    assert summary["knees"] == metadata["validation"]["knees"] == 826
    for name, metric in summary["metrics"].items():
        assert metric == pytest.approx(metadata["validation"]["metrics"][name], abs=0.005)
        assert metadata["eval_metrics"][name] == metadata["validation"]["metrics"][name]["value"]
    for name in ("early_oa_auc", "quadratic_kappa"):
        assert "{value:.3f} ({low:.3f} to {high:.3f})".format(**metadata["validation"]["metrics"][name]) in card


def test_scores_do_not_land_in_another_models_run_and_the_overlay_needs_its_base(run, two_grade_run, phantoms):
    with pytest.raises(UserError, match="another model's training"):
        evaluate(two_grade_run, phantoms, run)
    with pytest.raises(UserError, match="is an overlay"):
        run_config(Bundle(run), "evaluate.yaml", dataset_dir=phantoms)
