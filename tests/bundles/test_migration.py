"""Bundles and runs that release 0.1.0 wrote."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch

from monai_siamgap import Bundle, Grader, UserError
from monai_siamgap.cli import main
from monai_siamgap.training.comparison import compare
from monai_siamgap.workflow import run_config
from tests.support import QUICK, bundle_command, probabilities, read_rows, rows_by, train
from tests.training.test_evaluation import evaluate
from tests.training.test_training import tracked

pytestmark = pytest.mark.slow
SCRIPT = """
import sys, torch
from monai_siamgap import Bundle, Grader, predict
from monai_siamgap.training.run import Checkpoint
from monai_siamgap.workflow import run_config

def train(name, *overlays, bundle=None, **more):
    settings = {"epochs": 2, "batch_size": 8, "resolutions": 16, "dataset_dir": sys.argv[1], "output_dir": name}
    run_config(Bundle(bundle), "train.yaml", *overlays, **settings | more)

train("finished", keep_best=True)
predict(sys.argv[2], "results", "finished", report=False)
save = Checkpoint._save
Checkpoint._save = lambda *arguments: (save(*arguments), 1 / 0)
for name, overlays, more in (
    ("killed", [], {"keep_best": True}),
    ("toughened", ["toughen.yaml"], {"bundle": "finished"}),
    ("distilled", ["distill.yaml"], {"teachers": "finished"}),
):
    try:
        train(name, *overlays, **more)
    except RuntimeError:
        pass
"""


@pytest.fixture(scope="module")
def written(release_0_1, phantoms, crops, tmp_path_factory):
    folder, environment = tmp_path_factory.mktemp("format-1"), os.environ | {"PYTHONPATH": release_0_1}
    subprocess.run([sys.executable, "-c", SCRIPT, phantoms, crops[0]], cwd=folder, env=environment, check=True)
    assert Bundle(folder / "finished").format == 1
    return folder


def test_a_trained_bundle_grades_as_it_did_with_the_installed_locator(written, crops, tmp_path):
    old, expected = Bundle(written / "finished"), probabilities(read_rows(written / "results/predictions.csv"))
    stored = {path: path.read_bytes() for path in old.configs.iterdir()}
    assert main(["bundle", str(tmp_path / "copy"), "--bundle", str(old.root)]) == 0
    assert (Bundle(tmp_path / "copy").format, Bundle(tmp_path / "copy").version) == (2, old.version)
    command = bundle_command("inference", old.configs / "inference.yaml", dataset_dir=crops[0], output_dir="out")
    subprocess.run(command, cwd=tmp_path, check=True)
    by_monai = read_rows(tmp_path / "out/predictions.csv")
    for rows in (by_monai, rows_by(Grader(old), crops[0]), rows_by(Grader(tmp_path / "copy"), crops[0])):
        assert probabilities(rows) == pytest.approx(expected, abs=1e-5)
    assert all(path.read_bytes() == content for path, content in stored.items())
    assert (
        main(["predict", str(crops[0]), "--output", str(written / "results"), "--bundle", str(old.root), "--no-report"])
        == 0
    )


def test_a_trained_bundle_is_evaluated_compared_and_fine_tuned_by_its_own_configs(written, phantoms, tmp_path):
    old = written / "finished"
    summary = evaluate(old, phantoms, tmp_path / "scores", split="val")
    assert summary["metrics"]["log_loss"]["value"] == pytest.approx(
        Bundle(old).metadata["eval_metrics"]["log_loss"], abs=2e-4
    )
    assert "B - A" in compare(old, tmp_path / "scores")
    with pytest.raises(UserError, match="training knees"):
        evaluate(old, phantoms / "train", tmp_path / "leak", split="all")
    tuned = train(phantoms, tmp_path / "tuned", bundle=old, finetune=True, epochs=1)
    assert Bundle(tuned).format == 2
    assert evaluate(tuned, phantoms, tmp_path / "again")["knees"] == 10
    assert (
        Bundle(train(phantoms, tmp_path / "tuned again", bundle=tuned, finetune=True, epochs=1)).grades
        == Bundle(old).grades
    )


@pytest.mark.parametrize("configs", ["its own", "today's"])
def test_a_killed_run_continues_to_the_weights_that_it_would_have_had(
    configs, written, release_0_1, phantoms, tmp_path
):
    folder, bundle = (
        shutil.copytree(written / "killed", tmp_path / "run"),
        release_0_1 / "bundle" if configs == "its own" else None,
    )
    with pytest.raises(UserError, match="holds a run with"):
        train(phantoms, folder, bundle=bundle, keep_best=True, **{"network_def#pooling": "max"})
    train(phantoms, folder, bundle=bundle, keep_best=True)
    torch.testing.assert_close(
        *(Bundle(it).network().state_dict() for it in (folder, written / "finished")), atol=1e-4, rtol=1e-3
    )
    assert tracked(folder)[1].info.status == "FINISHED"


def test_killed_runs_of_its_overlays_continue(written, release_0_1, phantoms, monkeypatch, caplog):
    caplog.set_level("INFO", "monai_siamgap")
    monkeypatch.chdir(written)
    settings = QUICK | {"dataset_dir": phantoms}
    run_config(Bundle("finished"), "train.yaml", "toughen.yaml", output_dir="toughened", **settings)
    run_config(
        Bundle(release_0_1 / "bundle"),
        "train.yaml",
        "distill.yaml",
        output_dir="distilled",
        teachers="finished",
        **settings,
    )
    assert caplog.text.count("Resuming after epoch 1") == 2
    assert all(json.loads((written / name / "run.json").read_text())["finished"] for name in ("toughened", "distilled"))
