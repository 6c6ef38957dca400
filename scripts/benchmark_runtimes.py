"""Time the package's tuning beside other ways to run a network on an idle CPU: python -m scripts.benchmark_runtimes

It needs a C++ compiler, the ``all`` extra, and ``pip install --no-deps openvino``, which leaves its telemetry out.
"""

import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnxruntime
import openvino
import torch
from torch import nn

from monai_siamgap import Bundle, SiameseGAPNet
from monai_siamgap.networks.weights import fold_batch_norm
from monai_siamgap.runtime.devices import keep_freed_memory
from monai_siamgap.runtime.inferers import FastInferer
from scripts.timing import seconds

PAIRS = torch.randn(16, 2, 128, 128)


def race(title: str, ways: dict[str, Callable[[], object]]) -> None:
    """Print knees a second. The ways take turns, since a shared machine's speed drifts."""
    for work in ways.values():
        work()
    rounds = [{name: len(PAIRS) / seconds(work) for name, work in ways.items()} for _ in range(3)]
    print(title, *(f"{name} {statistics.median(it[name] for it in rounds):.1f}" for name in ways), sep="\n  ")


@torch.no_grad()
def grading(title: str, network: nn.Module) -> None:
    network = fold_batch_norm(network)
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(network, (PAIRS,), file := Path(folder, "network.onnx"), input_names=["image"], verbose=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(file, options)
        model = openvino.Core().compile_model(file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        compiled = torch.compile(network)
        ways = {
            "this package": lambda: FastInferer()(PAIRS, network),
            "torch.compile": lambda: compiled(PAIRS),
            "ONNX Runtime": lambda: session.run(None, {"image": PAIRS.numpy()}),
            "OpenVINO": lambda: model(PAIRS.numpy()),
        }
        race(title, ways)


def training(title: str, network: nn.Module) -> None:
    compiled = torch.compile(network)
    ways = {
        "this package": lambda: FastInferer()(PAIRS, network).sum().backward(),
        "torch.compile": lambda: compiled(PAIRS).sum().backward(),
    }
    race(title, ways)


if __name__ == "__main__":
    keep_freed_memory()
    grading("Grading, the paper's network", SiameseGAPNet())
    grading("Grading, the shipped network", Bundle().network())
    training("Training, the paper's network", SiameseGAPNet())
