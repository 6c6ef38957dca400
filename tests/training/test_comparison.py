import json
import re
import shutil

import pytest

from monai_siamgap import UserError
from monai_siamgap.cli import main
from monai_siamgap.datasets import LabelledDataset
from monai_siamgap.training.comparison import compare
from tests.support import read_rows, train


def line(table, metric):
    return [float(it) for it in re.findall(r"-?\d\.\d{3}", re.search(rf"^{metric} .*", table, re.M)[0])]


def test_folds_keep_patients_whole_and_validate_each_once(phantoms, tmp_path):
    for index, path in enumerate(sorted(phantoms.glob("*/*/*"))):
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        shutil.copy(path, tmp_path / path.parent.name / f"{index // 2}_{'RL'[index % 2]}.png")
    folds = [LabelledDataset(tmp_path, folds=3, fold=fold) for fold in (1, 2, 3)]
    assert sorted(it["file"] for fold in folds for it in fold.records("val")) == sorted(
        it["file"] for it in folds[0].records("all")
    )
    for fold in folds:
        assert not {it["patient"] for it in fold.records("val")} & {it["patient"] for it in fold.records("train")}
    assert LabelledDataset(tmp_path, folds=3, fold=0).records("val") == folds[2].records("val")
    assert LabelledDataset(phantoms, folds=3, fold=1).records("test") == LabelledDataset(phantoms).records("test")


@pytest.mark.slow
def test_the_last_fold_pools_them_all(phantoms, tmp_path):
    settings = {"epochs": 1, "folds": 2, "handlers#mlflow#_disabled_": True}
    first = train(phantoms, tmp_path / "one", fold=1, **settings)
    with pytest.raises(UserError, match="each fold"):
        compare(tmp_path)
    second = train(phantoms, tmp_path / "two", fold=2, **settings)
    apart = [row for run in (first, second) for row in read_rows(run / "validation/knees.csv")]
    pooled = read_rows(second / "out_of_fold/knees.csv")
    assert {row["file"]: row["grade"] for row in pooled} == {row["file"]: row["grade"] for row in apart}
    assert len(pooled) == 28
    loss = json.loads((second / "out_of_fold/metrics.json").read_text())["metrics"]["log_loss"]["value"]
    assert line(compare(tmp_path), "log_loss")[0] == pytest.approx(loss, abs=1e-3)


@pytest.mark.slow
def test_two_models_are_compared_knee_by_knee(run, gamma_run, two_grade_run, capsys):
    assert main(["compare", str(run), str(gamma_run / "validation")]) == 0
    first, _, _, second, _, _, gap, low, high = line(capsys.readouterr().out, "log_loss")
    assert gap == pytest.approx(second - first, abs=0.002)
    assert low <= gap <= high
    assert line(compare(run, run), "log_loss")[6:] == [0, 0, 0]
    with pytest.raises(UserError, match="other grades"):
        compare(run, two_grade_run)
