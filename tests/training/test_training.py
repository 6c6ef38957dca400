import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mlflow import MlflowClient
from monai.bundle import ConfigWorkflow
from PIL import Image, ImageOps

from monai_siamgap import Bundle, Grader, SiameseGAPNet, UserError
from monai_siamgap.training.losses import OrdinalLoss
from monai_siamgap.training.starting import starting_network
from monai_siamgap.workflow import run_config
from tests.support import (
    CONFIGS,
    QUICK,
    bundle_command,
    probabilities,
    read_rows,
    rows_by,
    same_weights,
    train,
    wait_for,
    weights_of,
)


def tracked(folder):
    """The MLflow client of a run's folder, and its one run."""
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("monai-siamgap").experiment_id])
    return client, run


@pytest.mark.slow
def test_the_seed_decides_the_weights(run, phantoms, tmp_path):
    assert same_weights(weights_of(run), weights_of(train(phantoms, tmp_path / "same")))
    assert not same_weights(weights_of(run), weights_of(train(phantoms, tmp_path / "other", seed=1)))


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(phantoms, tmp_path):
    settings = QUICK | {"epochs": 8, "resolutions": "16,24", "keep_best": True}
    folder = tmp_path / "killed"
    command = bundle_command("training", CONFIGS / "train.yaml", dataset_dir=phantoms, output_dir=folder, **settings)
    process = subprocess.Popen(command, cwd=tmp_path)
    wait_for(lambda: (folder / "checkpoint.pt").exists() or process.poll() is not None)
    process.send_signal(signal.SIGTERM)
    assert process.wait() != 0
    assert tracked(folder)[1].info.status == "KILLED"
    assert not (folder / "bundle").exists()

    resumed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Resuming after epoch" in resumed
    assert "left" in resumed
    assert "mlflow ui --backend-store-uri" in resumed.splitlines()[-1]
    client, run = tracked(folder)
    assert run.info.status == "FINISHED"
    assert {point.step for point in client.get_metric_history(run.info.run_id, "train_loss")} == set(range(1, 9))
    whole = train(phantoms, tmp_path / "whole", **settings | {"resolutions": (16, 24)})
    assert same_weights(weights_of(folder), weights_of(whole))


def test_a_folder_takes_only_its_own_run(run, phantoms, tmp_path):
    before = weights_of(run)
    for other in ({"epochs": 3}, {"grades": "0,2"}, {"augmentation#rotation": 1}):
        with pytest.raises(UserError, match="holds a run with"):
            train(phantoms, run, **other)
    fewer = shutil.copytree(phantoms, tmp_path / "fewer")
    next((fewer / "train/0").iterdir()).unlink()
    with pytest.raises(UserError, match="holds a run on other data"):
        train(fewer, run)
    with pytest.raises(UserError, match="not an empty folder"):
        train(phantoms, tmp_path)
    assert same_weights(before, weights_of(train(phantoms, run)))


def test_a_loss_that_is_not_finite_fails_the_run(phantoms, tmp_path):
    with pytest.raises(UserError, match="not finite"):
        train(phantoms, tmp_path, learning_rate=1e30)
    assert tracked(tmp_path)[1].info.status == "FAILED"
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize("split", ["train", "test"])
def test_an_unreadable_image_stops_the_run_before_it_writes(phantoms, tmp_path, split):
    dataset = shutil.copytree(phantoms, tmp_path / "data")
    (dataset / split / "1/cut.png").write_bytes(next((dataset / "val/1").iterdir()).read_bytes()[:2000])
    with pytest.raises(UserError, match=r"cut\.png: the file is damaged"):
        train(dataset, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_knee_copied_into_validation_stops_the_run(phantoms, tmp_path):
    dataset = shutil.copytree(phantoms, tmp_path / "data")
    shutil.copy(next((dataset / "train/1").iterdir()), dataset / "val/1/copy.png")
    with pytest.raises(UserError, match=r"copy\.png is in the training split too"):
        train(dataset, tmp_path / "run")


def test_the_run_has_its_split_and_a_network_corrected_for_the_sampling(run):
    assert [row["split"] for row in read_rows(run / "split.csv")].count("test") == 10
    prior = Bundle(run).network().calibration.log_prior.softmax(0)
    torch.testing.assert_close(prior, torch.tensor([4, 4, 4, 4, 2]) / 18)


def test_mlflow_has_the_whole_run_and_no_file_name(run):
    client, logged = tracked(run)
    assert logged.info.status == "FINISHED"
    assert logged.info.run_name == "paper-kl01234-e2-lr0.002-seed0"
    assert logged.data.params["loss._target_"] == "torch.nn.CrossEntropyLoss"
    assert logged.data.params["preprocessing.0._target_"] == "StandardizeCropd"
    assert (logged.data.params["epochs"], logged.data.params["learning_rate"]) == ("2", "0.002")
    assert logged.data.params["data_fingerprint"] == json.loads((run / "run.json").read_text())["fingerprint"]
    assert logged.data.tags["version.torch"] == torch.__version__
    assert len(client.get_metric_history(logged.info.run_id, "val_early_oa_auc")) == 2
    listed = {
        it.path for top in ("validation", "bundle/models") for it in client.list_artifacts(logged.info.run_id, top)
    }
    assert {f"validation/{name}.png" for name in ("confusion", "roc", "calibration", "gradcam")} < listed
    assert "bundle/models/model.pt" in listed
    assert [path.name for path in run.parent.iterdir()] == [run.name]
    stored = [run / "mlflow.db", *(path for path in (run / "mlartifacts").rglob("*") if path.is_file())]
    assert not any(b"phantom-val" in path.read_bytes() for path in stored)


@pytest.mark.slow
def test_the_users_own_store_gets_one_run_a_training(phantoms, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/own.db")
    for name in ("one", "two"):
        train(phantoms, tmp_path / name, epochs=1, calibrate=False)
    assert [run.info.status for run in MlflowClient().search_runs(["1"])] == ["FINISHED"] * 2
    assert not (tmp_path / "one/mlflow.db").exists()


def test_the_paper_overlay_is_the_papers_protocol(phantoms, tmp_path):
    files = [str(CONFIGS / name) for name in ("train.yaml", "paper.yaml")]
    workflow = ConfigWorkflow(files, logging_file=False, dataset_dir=phantoms, output_dir=tmp_path)
    workflow.initialize()
    trainer = workflow.trainer
    assert type(trainer.optimizer) is torch.optim.Adam
    assert (trainer.optimizer.param_groups[0]["lr"], trainer.optimizer.defaults["weight_decay"]) == (0.001, 0.0003)
    assert (trainer.state.max_epochs, trainer.data_loader.batch_size, trainer.network.dropout.p) == (500, 32, 0.2)
    assert trainer.network.arguments() == SiameseGAPNet().arguments()
    assert {record["file"].split("/")[1] for record in workflow.train_dataset.data} == {"0", "2"}


@pytest.mark.slow
def test_fine_tuning_starts_from_the_bundles_weights_for_other_grades(phantoms, tmp_path, caplog):
    caplog.set_level("INFO", "monai_siamgap")
    shipped = Bundle().network()
    start = starting_network(SiameseGAPNet(), "cpu", [0, 3], finetune=True, bundle=Bundle())
    assert torch.equal(start.head.weight, shipped.head.weight[[0, 3]])
    assert same_weights(start.stages.state_dict(), shipped.stages.state_dict())
    before = Bundle().weights.read_bytes()
    tuned = Bundle(train(phantoms, tmp_path, finetune="true", grades="0,3", epochs=1, resolutions=None))
    assert tuned.grades == [0, 3]
    assert "new - starting, paired" in caplog.text
    assert tuned.metadata["training"]["network_def.trunk"] == "efficientnetv2_s"
    assert 0 < (tuned.network().head.weight - start.head.weight).abs().max() < 0.01
    assert Bundle().trained_on() < tuned.trained_on()
    assert Bundle().weights.read_bytes() == before


@pytest.mark.slow
def test_a_frozen_stage_keeps_its_weights_and_its_batch_norm(run, phantoms, tmp_path):
    tuned = train(phantoms, tmp_path, bundle=run, finetune=True, epochs=1, **{"network#frozen_stages": 1})
    before, after = (Bundle(it).network().stages for it in (run, tuned))
    kept = [same_weights(old.state_dict(), new.state_dict()) for old, new in zip(before, after, strict=True)]
    assert kept == [True, False, False, False]


@pytest.mark.slow
def test_fine_tunings_from_one_start_are_averaged(run, two_grade_run, phantoms, tmp_path):
    settings = {"bundle": run, "finetune": True, "epochs": 1}
    alone = train(phantoms, tmp_path / "alone", **settings)
    averaged = train(phantoms, tmp_path / "averaged", average_with=str(run), **settings)
    for name in ("head.weight", "stages.0.0.1.running_var"):
        torch.testing.assert_close(weights_of(averaged)[name], (weights_of(alone)[name] + weights_of(run)[name]) / 2)
    assert Bundle(averaged).metadata["data_source"].count(Bundle(run).version) == 2
    assert str(run) not in json.dumps(Bundle(averaged).metadata)
    with pytest.raises(UserError, match="cannot be averaged"):
        train(phantoms, tmp_path / "unlike", average_with=str(two_grade_run), **settings)
    with pytest.raises(UserError, match="needs --finetune"):
        train(phantoms, tmp_path / "unrelated", average_with=str(run))


@given(st.integers(2, 5), st.integers(0, 1000))
def test_the_ordinal_loss_adds_nothing_where_one_score_explains_the_logits(grades, seed):
    torch.manual_seed(seed)
    ordinal, labels = torch.randn(8, 1) * torch.arange(grades) + torch.randn(grades), torch.randint(grades, (8,))
    torch.testing.assert_close(OrdinalLoss(1)(ordinal, labels), F.cross_entropy(ordinal, labels))
    loose = ordinal + torch.randn(8, grades)
    assert (OrdinalLoss(1)(loose, labels) > F.cross_entropy(loose, labels)) == (grades > 2)


@given(st.integers(0, 4))
def test_the_ranked_score_costs_more_the_further_a_grade_is_off(grade):
    logits, labels = 9 * torch.eye(5), torch.tensor([grade])
    added = [OrdinalLoss(ranked=1)(row[None], labels) - F.cross_entropy(row[None], labels) for row in logits]
    assert added == pytest.approx([abs(grade - called) for called in range(5)], abs=0.01)


@pytest.mark.slow
def test_a_teacher_trains_from_the_hub_and_then_needs_no_network(phantoms, tmp_path, monkeypatch):
    teacher = Bundle(train(phantoms, tmp_path, "teacher.yaml", epochs=1, resolutions=32))
    assert teacher.weights.stat().st_size < 25e6
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: pytest.fail("it asked the hub, or its cache"))
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it opened a connection"))
    (knee,) = Grader(teacher, locate=False)(next(phantoms.glob("test/0/*")))
    assert knee.grade is not None
    assert teacher.network().trunk == "resnet18"


@pytest.mark.slow
def test_the_shipped_recipe_runs_from_nothing(phantoms, tmp_path):
    teacher = train(phantoms, tmp_path / "teacher", "whole_joint.yaml", epochs=1, resolutions=32)
    knee, mirrored = next(phantoms.glob("test/2/*")), tmp_path / "mirrored.png"
    ImageOps.mirror(Image.open(knee)).save(mirrored)
    one, other = probabilities(rows_by(Grader(teacher, locate=False), knee, mirrored))
    assert one == pytest.approx(other, abs=1e-3)
    settings = {"teachers": str(teacher), "epochs": 1, "resolutions": 32, "learning_rate": 1e-5}
    student = Bundle(train(phantoms, tmp_path / "student", "student.yaml", **settings))
    assert student.network().arguments() == Bundle().network().arguments() | {"resolution": 32}
    name = "stages.1.0.layers.0.weight"
    torch.testing.assert_close(weights_of(student.root)[name], weights_of(teacher)[name], atol=2e-3, rtol=0)
    assert str(teacher) not in json.dumps(student.metadata)


@pytest.mark.slow
def test_images_that_are_no_crops_are_listed_and_too_many_stop_the_run(data, whole_film, tmp_path):
    for split, count in (("train", 8), ("val", 3)):
        for grade in (0, 2):
            (folder := tmp_path / f"data/{split}/{grade}").mkdir(parents=True)
            for crop in sorted(data.glob(f"oai-crops/{split}/{grade}/*"))[:count]:
                shutil.copy(crop, folder)
    settings = {"grades": "0,2", "epochs": 1, "check_crops": True}
    shutil.copy(whole_film, tmp_path / "data/train/0/film.jpg")
    run = train(tmp_path / "data", tmp_path / "run", **settings)
    assert [Path(row["file"]).name for row in read_rows(run / "not_crops.csv")] == ["film.jpg"]
    shutil.copy(sorted(data.glob("views/lateral/*"))[0], tmp_path / "data/val/0/lateral.jpg")
    with pytest.raises(UserError, match=r"over 5 % .* siamgap prepare"):
        train(tmp_path / "data", tmp_path / "stopped", **settings)
    with pytest.raises(UserError, match=r"lateral\.jpg; .* siamgap prepare"):
        run_config(
            Bundle(run), "train.yaml", "evaluate.yaml", dataset_dir=tmp_path / "data", output_dir=tmp_path / "no"
        )
    assert not (tmp_path / "stopped").exists()
