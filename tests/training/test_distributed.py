import json
import subprocess
import sys

import pytest
import torch

from monai_siamgap import Bundle
from monai_siamgap.workflow import run_config
from tests.support import CONFIGS, QUICK, bundle_command, on_loopback_only, probabilities, read_rows, same_weights
from tests.training.test_training import tracked

pytestmark = pytest.mark.slow


def test_two_processes_train_one_network(phantoms, tmp_path):
    """An overlay has each rank save its own weights and batches."""
    keep = "{'weights': @network.state_dict(), 'batches': list(@train#dataloader)}"
    spy = tmp_path / "spy.json"
    spy.write_text(json.dumps({"finalize": [f"$torch.save({keep}, 'rank%d.pt' % torch.distributed.get_rank())"]}))
    configs = [CONFIGS / "train.yaml", CONFIGS / "multi_gpu_train.yaml", spy]
    command = bundle_command("training", *configs, dataset_dir=phantoms, output_dir="run", **QUICK | {"batch_size": 5})
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
    done = subprocess.run(on_loopback_only(*torchrun, *command[1:]), cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Epoch 2/2") == 1
    assert tracked(tmp_path / "run")[1].info.status == "FINISHED"

    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert same_weights(first["weights"], second["weights"])
    assert not torch.equal(first["batches"][0]["image"], second["batches"][0]["image"])
    labels = torch.cat([batch["label"] for rank in (first, second) for batch in rank["batches"]])
    assert labels.bincount().tolist() == [4] * 5

    alone = {"dataset_dir": phantoms, "output_dir": tmp_path / "alone", "split": "val", "check_crops": False}
    run_config(Bundle(tmp_path / "run"), "train.yaml", "evaluate.yaml", **alone)
    together, expected = (read_rows(tmp_path / folder / "knees.csv") for folder in ("run/validation", "alone"))
    assert [row["file"] for row in together] == [row["file"] for row in expected]
    assert probabilities(together) == pytest.approx(probabilities(expected), abs=1e-5)
