import json

import pytest
import torch
from ignite.engine import Events

from monai_siamgap import Bundle, UserError
from monai_siamgap.bundles.configs import read_config
from tests.support import CONFIGS, same_weights, train, weights_of
from tests.training.test_training import tracked

OURS = [name for name, it in read_config(CONFIGS / "train.yaml")["handlers"].items() if "siamgap" in it["_target_"]]
PRED_AND_LABEL = "$monai.handlers.from_engine(['pred', 'label'])"
STOCK = {
    "validate#postprocessing": {"_target_": "Activationsd", "keys": "pred", "softmax": True},
    "validate#key_metric": {"val_stock": {"_target_": "ignite.metrics.Accuracy", "output_transform": PRED_AND_LABEL}},
    "validate#additional_metrics": {
        "matrix": {"_target_": "ignite.metrics.ConfusionMatrix", "num_classes": 5, "output_transform": PRED_AND_LABEL}
        | {"skip_unrolling": False}
    },
    "+validate#handlers": [
        {"_target_": "CheckpointSaver", "save_dir": "$@output_dir + '/stock'", "save_dict": {"net": "@network"}}
        | {"save_key_metric": True}
    ],
    "+train#handlers": [
        {"_target_": "StatsHandler", "output_transform": "$monai.handlers.from_engine(['loss'], first=True)"}
    ],
}


class FailInSecondEpoch:
    def attach(self, engine):
        engine.add_event_handler(Events.EPOCH_STARTED(once=2), lambda: 1 / 0)


def without(*names):
    return {f"handlers#{name}#_disabled_": True for name in names}


@pytest.mark.slow
def test_stock_handlers_and_metrics_change_nothing_and_reach_mlflow(run, phantoms, tmp_path, capfd):
    (overlay := tmp_path / "stock.json").write_text(json.dumps(STOCK))
    folder = train(phantoms, tmp_path / "run", overlay)
    metrics = tracked(folder)[1].data.metrics
    assert metrics["val_stock"] == metrics["val_accuracy"]
    assert "Iter: 1/3 -- Loss: " in capfd.readouterr().out
    assert list(folder.glob("stock/net_key_metric*"))
    assert same_weights(weights_of(folder), weights_of(run))


@pytest.mark.slow
def test_a_run_resumes_with_other_handlers(phantoms, tmp_path):
    killer = {"_target_": f"{__name__}.FailInSecondEpoch"}
    (tmp_path / "kill.json").write_text(json.dumps({"+train#handlers": [killer]}))
    with pytest.raises(RuntimeError):
        train(phantoms, tmp_path / "run", tmp_path / "kill.json")
    assert torch.load(tmp_path / "run/checkpoint.pt")["trainer"]["iteration"] == 3
    (tmp_path / "stock.json").write_text(json.dumps(STOCK))
    assert Bundle(train(phantoms, tmp_path / "run", tmp_path / "stock.json", **without("progress"))).weights.is_file()


@pytest.mark.parametrize(
    "removed", [OURS[::2], OURS[1::2], [name for name in OURS if name not in ("export", "mlflow")]]
)
@pytest.mark.slow
def test_any_of_our_handlers_can_be_removed(removed, phantoms, tmp_path):
    train(phantoms, tmp_path, epochs=1, keep_best=True, **without(*removed), **{"validate#handlers": []})
    record = json.loads((tmp_path / "run.json").read_text())
    assert record["finished"]
    assert record["settings"]["resolutions"] == (None if "resolution" in removed else 16)
    for name, written in (("export", "bundle"), ("write_validation", "validation"), ("mlflow", "mlflow.db")):
        assert (tmp_path / written).exists() == (name not in removed)


def test_the_guard_against_nan_does_not_depend_on_the_progress_bar(phantoms, tmp_path):
    with pytest.raises(UserError, match="loss is not finite"):
        train(phantoms, tmp_path, learning_rate=1e30, **without("progress", "mean_loss", "mlflow"))
