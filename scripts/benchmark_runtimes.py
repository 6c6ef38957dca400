"""Time the package's tuning beside other ways to run a network on an idle CPU: python -m scripts.benchmark_runtimes

It needs a C++ compiler, the ``all`` extra, and ``pip install --no-deps openvino``, which leaves its telemetry out.
With ``--winograd`` it needs none of these, and times only what Winograd's convolution gains on one core.
"""

import argparse
import copy
import os
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import onnxruntime
import torch

from monai_siamgap import Bundle, SiameseGAPNet
from monai_siamgap.compute.devices import keep_freed_memory
from monai_siamgap.compute.parallel import cores, in_order
from monai_siamgap.compute.winograd import WinogradMode
from monai_siamgap.inference.inferers import FastInferer, tuned
from monai_siamgap.networks import GradingNet
from monai_siamgap.networks.weights import fold_batch_norm
from scripts.timing import race

PAIRS = torch.randn(32, 2, 128, 128)


def show(title: str, ways: dict[str, Callable[[], Any]]) -> None:
    """Print knees a second."""
    for work in ways.values():
        work()
    print(title, *(f"{name} {len(PAIRS) / taken:.1f}" for name, taken in race(ways, 5).items()), sep="\n  ")


@torch.no_grad()
def grading(title: str, plain: GradingNet) -> None:
    import openvino

    folded, ours = fold_batch_norm(plain), torch.no_grad()(tuned(plain))
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(folded, (PAIRS[:1],), file := Path(folder, "net.onnx"), input_names=["image"], verbose=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session, knees = onnxruntime.InferenceSession(file, options), PAIRS.numpy()[:, None]
        settings = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": cores()}
        queue = openvino.AsyncInferQueue(openvino.Core().compile_model(file, "CPU", settings))
        compiled = torch.compile(copy.deepcopy(folded))
        ways = {
            "this package": lambda: list(in_order(ours, PAIRS.split(1))),
            "PyTorch": lambda: [FastInferer()(batch, folded) for batch in PAIRS.split(16)],
            "torch.compile": lambda: [compiled(batch) for batch in PAIRS.split(16)],
            "ONNX Runtime": lambda: list(in_order(lambda knee: session.run(None, {"image": knee}), knees)),
            "OpenVINO": lambda: [*map(queue.start_async, knees), queue.wait_all()],
            "PyTorch in bfloat16": lambda: [FastInferer(bfloat16=True)(batch, folded) for batch in PAIRS.split(16)],
        }
        show(title, ways)


def training(title: str, network: GradingNet) -> None:
    compiled = torch.compile(network)
    ways = {
        "this package": lambda: FastInferer()(PAIRS, network).sum().backward(),
        "torch.compile": lambda: compiled(PAIRS).sum().backward(),
    }
    show(title, ways)


def winograd() -> None:
    """Print the factors by which Winograd's convolution multiplies the speed."""
    torch.set_num_threads(1)
    pairs, paper = PAIRS[:8], SiameseGAPNet()

    def gain(title: str, without: Callable[[], object], with_it: Callable[[], object]) -> None:
        without(), with_it()
        slow, quick = race({"without": without, "with": with_it}, 7).values()
        print(f"{title}: {slow / quick:.2f} ×", flush=True)

    def grade(plain: GradingNet, switch: str) -> Callable[[], object]:
        network = torch.no_grad()(tuned(plain))
        with patch.dict(os.environ, SIAMGAP_WINOGRAD=switch):
            network(pairs)  # the first call chooses the graphs
        return partial(network, pairs)

    def step(mode: Callable) -> None:
        with mode():
            logits = paper(pairs)
        if logits.requires_grad:
            logits.sum().backward()

    print(f"PyTorch uses {torch.backends.cpu.get_cpu_capability()}")
    gain("Grading with the shipped network", grade(shipped := Bundle().network(), "0"), grade(shipped, "1"))
    gain("Grading with the paper's network", grade(paper.eval(), "0"), grade(paper, "1"))
    for title, is_training in (("Training the paper's network in float32", True), ("Validating it", False)):
        paper.train(is_training)
        with torch.set_grad_enabled(is_training):
            gain(title, partial(step, nullcontext), partial(step, WinogradMode))


def runtimes() -> None:
    grading("Grading, the shipped network", Bundle().network())
    grading("Grading, the paper's network", SiameseGAPNet())
    training("Training in float32, the paper's network", SiameseGAPNet())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--winograd", action="store_true", help="only what Winograd's convolution gains")
    work = winograd if parser.parse_args().winograd else runtimes
    keep_freed_memory()
    work()
