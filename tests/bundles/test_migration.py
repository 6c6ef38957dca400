"""Bundles and runs that releases 0.1.0 and 0.2.0 wrote."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from monai.bundle import ConfigParser

from monai_siamgap import Bundle, Grader, UserError, predict
from monai_siamgap.cli import main
from monai_siamgap.release import FORMAT
from monai_siamgap.training.comparison import compare
from monai_siamgap.workflow import run_config
from tests.bundles.test_bundles import unexported_names
from tests.inference.support import snapshot
from tests.results.support import new_cells
from tests.support import QUICK, bundle_command, probabilities, read_rows, rows_by, train
from tests.training.test_evaluation import evaluate
from tests.training.test_training import tracked

pytestmark = pytest.mark.slow
UNTRACKED = {"handlers#mlflow#_disabled_": True}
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
SCRIPT_0_2 = """
import sys, numpy
from monai_siamgap import Bundle, predict
from monai_siamgap.study.site_bundle import write_site_bundle
from monai_siamgap.training.handlers import Checkpoint
from monai_siamgap.workflow import run_config

phantoms, films, first_release = sys.argv[1:]

def train(name, *overlays, **more):
    settings = {"epochs": 2, "batch_size": 8, "resolutions": 16, "device": "cpu", "check_crops": False}
    run_config(Bundle(), "train.yaml", *overlays, dataset_dir=phantoms, output_dir=name, **settings | more)

train("finished", keep_best=True)
trained, site = Bundle("finished"), numpy.array([[1.0, 1, 1, 1], [-2, 0, 0, 0]])
record = {"applied": True, "from_model": trained.version, "knees": 99, "groups": 99, "sample": "random"}
write_site_bundle(trained, site, record | {"before": {}, "after": {}}, trained.root.parents[1] / "calibrated")
Bundle(first_release).copy_to(trained.root.parents[1] / "converted")
for name, bundle in (("finished", "finished"), ("converted", "converted"), ("first release", first_release)):
    predict(films, f"results/{name}", bundle, report=False)
run_config(Bundle("calibrated"), "inference.yaml", dataset_dir=films, output_dir="results/calibrated", report=False)
save = Checkpoint._save
Checkpoint._save = lambda *arguments: (save(*arguments), 1 / 0)
for name, overlays, more in (
    ("killed", [], {"keep_best": True}),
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


@pytest.fixture(scope="module")
def written_0_2(release_0_2, written, phantoms, crops, tmp_path_factory):
    """Its ``results`` are of ``films``, by its own bundles, by one of 0.1.0, and by its conversion of that one."""
    folder, environment = tmp_path_factory.mktemp("format-2"), os.environ | {"PYTHONPATH": release_0_2}
    (folder / "films").mkdir()
    shutil.copy(crops[0], folder / "films/a.webp")
    (folder / "first release").symlink_to(written / "finished")
    arguments = [phantoms, folder / "films", written / "finished"]
    subprocess.run([sys.executable, "-c", SCRIPT_0_2, *arguments], cwd=folder, env=environment, check=True)
    assert [Bundle(folder / name).format for name in ("finished", "calibrated", "converted")] == [2] * 3
    shutil.copy(crops[-1], folder / "films/b.webp")  # for the results to continue with
    return folder


def convert(bundle, folder):
    """The copy that ``siamgap bundle`` makes, each of whose configs must parse and name only what is exported."""
    assert main(["bundle", str(folder), "--bundle", str(bundle)]) == 0
    copy = Bundle(folder)
    assert (copy.format, copy.version) == (FORMAT, Bundle(bundle).version)
    assert unexported_names(copy) == set()
    for path in copy.configs.glob("*.yaml"):
        is_base = path.name in ("train.yaml", "inference.yaml")
        files = [str(it) for it in ([path] if is_base else [copy.configs / "train.yaml", path])]
        parser = ConfigParser(ConfigParser.load_config_files(files))
        parser.parse()
        ids = parser.ref_resolver.items
        assert {name for it in ids.values() for name in parser.ref_resolver.find_refs_in_config(it.config, it.id)} <= (
            ids.keys()
        )
    return copy


def test_a_trained_bundle_grades_as_it_did_with_the_installed_locator(written, crops, tmp_path):
    old, expected = Bundle(written / "finished"), probabilities(read_rows(written / "results/predictions.csv"))
    stored = {path: path.read_bytes() for path in old.configs.iterdir()}
    convert(old.root, tmp_path / "copy")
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
    assert Bundle(tuned).format == FORMAT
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


@pytest.mark.parametrize("name", ["finished", "calibrated"])
def test_a_bundle_of_0_2_grades_and_measures_as_it_did(name, written_0_2, tmp_path):
    old, film = Bundle(written_0_2 / name), written_0_2 / "films/a.webp"
    (expected,), stored = read_rows(written_0_2 / "results" / name / "predictions.csv"), snapshot(old.root)
    command = bundle_command("inference", old.configs / "inference.yaml", dataset_dir=film, output_dir="out")
    subprocess.run(command, cwd=tmp_path, check=True)
    by_monai = read_rows(tmp_path / "out/predictions.csv")
    for rows in (by_monai, rows_by(Grader(old), film), rows_by(Grader(convert(old.root, tmp_path / "copy")), film)):
        assert probabilities(rows) == pytest.approx(probabilities([expected]), abs=1e-5)
        assert float(rows[0]["jsw_medial_pct"]) == pytest.approx(float(expected["jsw_medial_pct"]), abs=0.02)
    assert old.model.is_calibrated == Bundle(tmp_path / "copy").model.is_calibrated == (name == "calibrated")
    assert snapshot(old.root) == stored


@pytest.mark.parametrize("name", ["finished", "calibrated"])
def test_a_bundle_of_0_2_is_evaluated_and_fine_tuned_by_its_own_configs(name, written_0_2, phantoms, tmp_path):
    old = Bundle(written_0_2 / name)
    loss = evaluate(old.root, phantoms, tmp_path / "scores", split="val")["metrics"]["log_loss"]["value"]
    trained = Bundle(written_0_2 / "finished").metadata["eval_metrics"]["log_loss"]
    assert (loss == pytest.approx(trained, abs=2e-4)) == (name == "finished")
    tuned = Bundle(train(phantoms, tmp_path / "tuned", bundle=old.root, finetune=True, epochs=1, **UNTRACKED))
    assert (tuned.format, tuned.model.is_calibrated, unexported_names(tuned)) == (FORMAT, False, set())
    assert old.trained_on() == tuned.trained_on()
    assert rows_by(Grader(tuned), written_0_2 / "films/a.webp")[0]["jsw_medial_pct"] > 0


@pytest.mark.parametrize("name", ["finished", "calibrated", "first release", "converted"])
def test_results_of_0_2_continue_with_their_bundle_and_with_its_converted_copy(name, written_0_2, tmp_path):
    films, stored, old = written_0_2 / "films", written_0_2 / "results" / name, written_0_2 / name
    (before,), graders = read_rows(stored / "predictions.csv"), [Grader(old), Grader(convert(old, tmp_path / "copy"))]
    for index, order in enumerate((graders, graders[::-1])):
        results = shutil.copytree(stored, tmp_path / str(index))
        for grader in order:
            first, added = read_rows(predict(films, results, grader, report=False).table)
            assert (first, added["status"]) == (before | new_cells(before), "graded")
    other = written_0_2 / ("calibrated" if name == "finished" else "finished")
    with pytest.raises(UserError, match="differ in model"):
        predict(films, shutil.copytree(stored, tmp_path / "other"), other, report=False)


@pytest.mark.parametrize("configs", ["its own", "today's"])
def test_killed_runs_of_0_2_continue(configs, written_0_2, release_0_2, phantoms, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "monai_siamgap")
    monkeypatch.chdir(written_0_2)
    bundle = release_0_2 / "bundle" if configs == "its own" else None
    folder, distilled = (shutil.copytree(name, tmp_path / name) for name in ("killed", "distilled"))
    with pytest.raises(UserError, match="holds a run with"):
        train(phantoms, folder, bundle=bundle, keep_best=True, **{"network_def#pooling": "max"})
    train(phantoms, folder, bundle=bundle, keep_best=True)
    torch.testing.assert_close(*(Bundle(it).network().state_dict() for it in (folder, "finished")))
    assert tracked(folder)[1].info.status == "FINISHED"
    train(phantoms, distilled, "distill.yaml", bundle=bundle, teachers="finished", **UNTRACKED)
    assert caplog.text.count("Resuming after epoch 1") == 2
    assert Bundle(folder).format == Bundle(distilled).format == FORMAT
