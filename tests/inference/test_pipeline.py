"""What a bundle's configs name is what runs."""

import os
import subprocess
import sys

import pytest
import torch
from monai.bundle import ConfigWorkflow
from monai.transforms import AdjustContrast

from monai_siamgap import Bundle, Grader, UserError
from monai_siamgap.bundles.configs import read_config, write_config
from monai_siamgap.transforms import CutPatchPair, StandardizeCrop
from monai_siamgap.workflow import run_config
from tests.support import CONFIGS, QUICK, grey, probabilities, read_rows, rows_by, train
from tests.training.test_evaluation import evaluate


def by_hand(run, files, gamma=None):
    crops = [StandardizeCrop()(grey(file)) for file in files]
    crops = [AdjustContrast(gamma)(crop).as_tensor() for crop in crops] if gamma else crops
    with torch.no_grad():
        return Bundle(run).network()(CutPatchPair()(torch.stack(crops))).softmax(1).numpy()


def test_every_route_follows_the_transform_that_a_training_validated_with(gamma_run, phantoms, crops, tmp_path):
    validated = read_rows(gamma_run / "validation/knees.csv")
    files = [phantoms / row["file"] for row in validated]
    expected = by_hand(gamma_run, files, gamma=4)
    assert expected != pytest.approx(by_hand(gamma_run, files), abs=2e-4)
    evaluate(gamma_run, phantoms, tmp_path / "scores", split="val")
    explained = Grader(gamma_run, locate=False).read(files, explain=True)
    for rows in (
        validated,
        read_rows(tmp_path / "scores/knees.csv"),
        rows_by(Grader(gamma_run, locate=False), *files),
        [row for result in explained for row in result.rows()],
    ):
        assert probabilities(rows) == pytest.approx(expected, abs=2e-5)
    run_config(Bundle(gamma_run), "inference.yaml", dataset_dir=crops[0], output_dir=tmp_path / "graded")
    found = probabilities(read_rows(tmp_path / "graded/predictions.csv"))
    assert found == pytest.approx(by_hand(gamma_run, crops[:1], gamma=4), abs=2e-5)


@pytest.mark.slow
def test_fine_tuning_keeps_the_bundles_transform(gamma_run, phantoms, tmp_path):
    tuned = train(phantoms, tmp_path, bundle=gamma_run, finetune=True, epochs=1)
    assert Bundle(tuned).crop_steps() == Bundle(gamma_run).crop_steps() != Bundle().crop_steps()


@pytest.mark.parametrize(
    "override",
    [{"preprocessing": "$1/0"}, {"inferer": "$1/0"}, {"postprocessing": "$1/0"}, {"network_def#trunk": "no"}],
)
def test_a_broken_step_grades_nothing(override, run, phantoms, tmp_path):
    with pytest.raises((RuntimeError, UserError)):
        run_config(
            Bundle(run), "inference.yaml", dataset_dir=phantoms / "val/0", output_dir=tmp_path / "out", **override
        )
    assert not (tmp_path / "out").exists()


def test_an_edited_config_changes_the_grades_and_the_version(run, phantoms, tmp_path):
    Bundle(run).copy_to(tmp_path / "copy")
    config = read_config(path := tmp_path / "copy/configs/inference.yaml")
    config["postprocessing"]["transforms"].insert(
        0, {"_target_": "Lambdad", "keys": "pred", "func": "$lambda x: x * 0"}
    )
    write_config(path, config, "edited")
    grader = Grader(tmp_path / "copy", locate=False)
    assert probabilities(rows_by(grader, next(phantoms.glob("val/0/*")))).tolist() == [[0.2] * 5]
    assert evaluate(tmp_path / "copy", phantoms, tmp_path / "scores")["metrics"]["log_loss"]["value"] == 1.6094
    assert grader.pipeline.version == grader.bundle.version != Bundle(run).version
    config["postprocessing"]["transforms"].pop()
    write_config(path, config, "without softmax")
    with pytest.raises(UserError, match="end it with softmax"):
        Grader(tmp_path / "copy", locate=False)(next(phantoms.glob("val/0/*")))


def test_any_part_can_be_built_after_initialize(phantoms, tmp_path):
    settings = QUICK | {"dataset_dir": phantoms, "output_dir": tmp_path}
    workflow = ConfigWorkflow(str(CONFIGS / "train.yaml"), logging_file=False, **settings)
    workflow.initialize()
    assert workflow.parser.get_parsed_content("network").head.out_features == 5
    assert workflow.parser.get_parsed_content("training_run").settings["epochs"] == 2


@pytest.mark.slow
def test_importing_changes_no_global_state():
    """Apart from the switches of telemetry, which this process has set already."""
    script = """
import importlib, logging, os, pkgutil, sys, monai, highdicom, matplotlib.figure, sklearn.metrics, torch
state = lambda: (dict(os.environ), sys.excepthook, list(logging.root.handlers), torch.get_rng_state().tolist())
before = state()
import monai_siamgap
for module in pkgutil.walk_packages(monai_siamgap.__path__, "monai_siamgap.", lambda name: None):
    if ".integrations." not in module.name:
        importlib.import_module(module.name)
assert state() == before
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW")}
    environment["MLFLOW_DISABLE_TELEMETRY"] = "true"
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0


def test_a_step_that_the_bundle_has_is_not_added_again(gamma_run, phantoms, tmp_path):
    with pytest.raises(UserError, match="AdjustContrastd twice"):
        train(phantoms, tmp_path, gamma_run.with_name("gamma.json"), bundle=gamma_run, finetune=True)


def test_false_is_false_at_any_depth(phantoms, tmp_path):
    settings = QUICK | {"dataset_dir": phantoms, "validate#inferer#mirror": "false"}
    workflow = ConfigWorkflow(str(CONFIGS / "train.yaml"), logging_file=False, **settings)
    workflow.initialize()
    assert workflow.parser.get_parsed_content("validate#inferer").mirror is False
