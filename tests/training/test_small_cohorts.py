import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from subprocess import check_call

import pytest
import torch
from mlflow import MlflowClient

from monai_siamgap import Bundle, UserError
from monai_siamgap.datasets import LabelledDataset
from monai_siamgap.training.comparison import compare
from tests.support import CONFIGS, QUICK, bundle_command, read_rows, train, weights_of
from tests.training.test_evaluation import evaluate
from tests.training.test_handlers import FailInSecondEpoch, without
from tests.training.test_training import tracked

pytestmark = pytest.mark.slow


def lacking(phantoms, folder, *parts):
    shutil.copytree(phantoms, folder)
    for part in parts:
        shutil.rmtree(folder / part)
    return folder


def summary_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def kill_in_second_epoch(dataset, run, **settings):
    killer = {"_target_": f"{FailInSecondEpoch.__module__}.FailInSecondEpoch"}
    (overlay := dataset.parent / "kill.json").write_text(json.dumps({"+train#handlers": [killer]}))
    with pytest.raises(RuntimeError):
        train(dataset, run, overlay, **settings)


def test_a_validation_without_some_grades_names_the_metrics_that_it_cannot_give(phantoms, tmp_path, caplog):
    dataset = lacking(phantoms, tmp_path / "data", "val/2", "val/4")
    run = train(dataset, tmp_path / "run", keep_best=True, **without("mlflow"))
    summary = summary_of(run / "validation")
    early = [f"early_oa_{name}" for name in ("balanced_accuracy", "f1", "sensitivity", "auc")]
    missing = dict.fromkeys([*early, "recall_kl2"], "no knee is labelled KL-2")
    assert summary["missing_metrics"] == missing | {"recall_kl4": "no knee is labelled KL-4"}
    assert caplog.text.count("Missing, because no knee is labelled KL-4: recall_kl4") == 1
    assert Bundle(run).metadata["validation"] == summary
    assert {path.stem for path in run.glob("validation/*.png")} == {"confusion", "calibration", "gradcam"}
    assert evaluate(run, dataset, tmp_path / "scores", split="val")["missing_metrics"] == summary["missing_metrics"]


def test_fine_tuning_keeps_a_grade_that_training_lacks(run, phantoms, tmp_path, caplog):
    dataset = lacking(phantoms, tmp_path / "data", "train/1", "train/4")
    with pytest.raises(UserError, match="no KL-1 knee in its train split"):
        train(dataset, tmp_path / "from nothing")
    settings = {"bundle": run, "finetune": True, "weight_decay": 0} | without("mlflow")
    kill_in_second_epoch(dataset, tmp_path / "tuned", **settings)
    before, after = weights_of(run), weights_of(train(dataset, tmp_path / "tuned", **settings))
    assert (before["head.weight"] == after["head.weight"]).all(1).tolist() == [False, True, False, False, True]
    with_prior = before["head.bias"] + before["calibration.log_prior"] * before["calibration.temperature"]
    torch.testing.assert_close(after["head.bias"][[1, 4]], with_prior[[1, 4]])
    assert not after["calibration.log_prior"][[1, 4]].any()
    assert summary_of(tmp_path / "tuned/validation")["grades_not_in_training"] == [1, 4]
    assert "No training knee is KL-1 or KL-4" in caplog.text


def test_a_run_resumes_and_is_evaluated_on_a_split_that_was_not_spread(phantoms, tmp_path):
    dataset, run = tmp_path / "data", tmp_path / "run"
    for grade, count in ((0, 8), (2, 8), (4, 3)):
        (dataset / str(grade)).mkdir(parents=True)
        for path in sorted(phantoms.glob(f"*/{grade}/*"))[:count]:
            shutil.copy(path, dataset / str(grade))
    settings = {"grades": "0,2,4"} | without("mlflow")
    kill_in_second_epoch(dataset, run, **settings, **{"cohort#spread": False})
    old = LabelledDataset(dataset, spread=False)
    assert old.records("train") != LabelledDataset(dataset).records("train")
    evaluate(train(dataset, run, **settings), dataset, tmp_path / "scores", split="val")
    assert [it["file"] for it in read_rows(tmp_path / "scores/knees.csv")] == [it["file"] for it in old.records("val")]


def test_folds_share_a_store_that_gets_their_pooled_metrics_once(phantoms, tmp_path):
    settings = {"epochs": 1, "folds": 2} | without("export")

    def in_a_process(fold):
        where = {"dataset_dir": phantoms, "output_dir": fold, "fold": fold}
        check_call(bundle_command("training", CONFIGS / "train.yaml", **QUICK | settings | where), cwd=tmp_path)

    with ThreadPoolExecutor() as threads:
        list(threads.map(in_a_process, (1, 2)))
    record = json.loads((tmp_path / "2/run.json").read_text())
    (tmp_path / "2/run.json").write_text(json.dumps(record | {"finished": False}))  # killed before its last note
    train(phantoms, tmp_path / "2", fold=2, **settings)
    shutil.rmtree(tmp_path / "1")
    train(phantoms, tmp_path / "1", fold=1, **settings)

    assert list(tmp_path.rglob("mlflow.db")) == [tmp_path / "mlflow.db"]
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    runs = sorted(client.search_runs(["1"]), key=lambda it: it.info.run_name)
    names = [it.info.run_name.partition("seed0-")[2] for it in runs]
    assert names == ["2folds-pooled", "fold1of2", "fold1of2", "fold2of2"]
    assert {it.info.status for it in runs} == {"FINISHED"}
    pooled, metrics = runs[0], summary_of(tmp_path / "1/out_of_fold")["metrics"]
    assert pooled.data.metrics == {f"final_{name}": it["value"] for name, it in metrics.items()}
    assert len(client.get_metric_history(pooled.info.run_id, "final_accuracy")) == 1
    assert pooled.data.params["val_knees"] == "28"
    artifacts = {it.path for it in client.list_artifacts(pooled.info.run_id, "out_of_fold")}
    assert "out_of_fold/confusion.png" in artifacts
    assert "out_of_fold/knees.csv" not in artifacts

    shutil.copy(tmp_path / "1/validation/knees.csv", tmp_path / "2/validation")
    with pytest.raises(UserError, match="each fold"):
        compare(tmp_path)


def test_a_fold_with_a_store_of_its_own_resumes_there(phantoms, tmp_path):
    dataset, run = lacking(phantoms, tmp_path / "data"), tmp_path / "folds/1"
    settings = {"folds": 2, "fold": 1} | without("export")
    kill_in_second_epoch(dataset, run, tracking_uri=f"sqlite:///{run}/mlflow.db", **settings)
    assert tracked(train(dataset, run, **settings))[1].info.status == "FINISHED"
    assert not (run.parent / "mlflow.db").exists()
