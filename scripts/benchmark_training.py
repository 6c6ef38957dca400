"""Time the bundle beside plain PyTorch and the processor's limit, on an idle machine.

python -m scripts.benchmark_training DATASET [--knees 160]
"""

import argparse
import multiprocessing
import resource
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from ignite.engine import Events
from monai.bundle import ConfigWorkflow
from monai.engines import IterationEvents
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from monai_siamgap import Bundle, Grader, predict
from monai_siamgap.datasets import LabelledDataset
from monai_siamgap.networks.trunks import make_trunk
from monai_siamgap.transforms import CutPatchPair
from scripts.timing import seconds

BATCH = 32


class PlainNet(nn.Module):
    """The paper's network as it is commonly written: one call of the trunk for each patch, in the default layout."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(make_trunk("paper").stages)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(480, 2))

    def branch(self, maps: torch.Tensor) -> torch.Tensor:
        return torch.cat([(maps := block(maps)).mean((2, 3)) for block in self.blocks], 1)

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        return self.head(self.branch(pairs[:, :1].contiguous()) + self.branch(pairs[:, 1:].contiguous()))


def operations(work: Callable[[], object]) -> int:
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def arithmetic_limit() -> float:
    """Float32 operations a second, in the better of a large matrix product and a wide convolution."""
    matrix, kernels = torch.randn(2048, 2048), torch.randn(256, 256, 3, 3)
    maps = torch.randn(16, 256, 32, 32).contiguous(memory_format=torch.channels_last)
    return max(operations(work) / seconds(work) for work in (lambda: matrix @ matrix, lambda: F.conv2d(maps, kernels)))


def plain_rates(limit: float) -> dict[str, tuple[float, float]]:
    """Knees a second, as plain PyTorch gives and as the limit allows."""
    network, pairs, labels = PlainNet(), torch.randn(BATCH, 2, 128, 128), torch.arange(BATCH) % 2
    optimizer = torch.optim.Adam(network.parameters())

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(network.train()(pairs), labels).backward()
        optimizer.step()

    @torch.no_grad()
    def grade() -> None:
        network.eval()(pairs)

    allowed = {work: BATCH * limit / operations(work) for work in (step, grade)}  # which warms them up, too
    return {name: (BATCH / seconds(work), allowed[work]) for name, work in (("Training", step), ("Grading", grade))}


def subset(dataset: Path, folder: Path, grades: list[int], train: int, val: int) -> Path:
    """Copy knees evenly from a dataset's splits."""
    for split, count in (("train", train), ("val", val)):
        records = LabelledDataset(dataset, grades).records(split)
        for record in (records[index * len(records) // count] for index in range(count)):
            (target := folder / split / str(grades[record["label"]])).mkdir(parents=True, exist_ok=True)
            shutil.copy(record["image"], target)
    return folder


def train(dataset: Path, output: Path, *overlays: str, **overrides: Any) -> dict[str, float]:
    """Run the bundle. Gives the last epoch's knees and seconds, the seconds to its end, and the peak memory in MB."""
    files = [str(Bundle().configs / name) for name in ("train.yaml", *overlays)]
    workflow = ConfigWorkflow(
        files, logging_file=False, dataset_dir=dataset, output_dir=output, device="cpu", **overrides
    )
    workflow.initialize()
    trainer, validator, times = workflow.trainer, workflow.evaluator, defaultdict(list)
    step_began, step_ended = Events.ITERATION_STARTED, IterationEvents.MODEL_COMPLETED
    for event in (step_began, step_ended, Events.EPOCH_STARTED, Events.EPOCH_COMPLETED):
        trainer.add_event_handler(event, lambda _, event: times[event].append(time.perf_counter()), event)
    validations: list[float] = []
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: validations.append(validator.state.times["COMPLETED"]))
    began = time.perf_counter()
    workflow.run()
    steps = len(trainer.data_loader)
    return {
        "knees": int(trainer.data_loader.quotas.sum()),
        "epoch": times[Events.EPOCH_COMPLETED][-1] - times[Events.EPOCH_STARTED][-1],
        "steps": sum(times[step_ended][-steps:]) - sum(times[step_began][-steps:]),
        "validation": validations[-1],
        "total": times[Events.EPOCH_COMPLETED][-1] - began,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
    }


def scaling(dataset: Path, scratch: Path, knees: int) -> str:
    """A short training in a process of its own, at a resolution so low that the data's costs show."""
    folder = subset(dataset, scratch / str(knees), [0, 1, 2, 3, 4], knees, 40)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        run = process.submit(train, folder, scratch / f"run-{knees}", epochs=1, resolutions=16, balanced=False).result()
    return f"Reading {knees} knees and one epoch at 16 px: {run['total']:.1f} s, {run['memory']:.0f} MB"


def main(dataset: Path, scratch: Path, knees: int) -> None:
    lines = [scaling(dataset, scratch, count) for count in (500, 5000)]  # first: a child's peak counts its parent's
    limit = arithmetic_limit()
    plain = plain_rates(limit)  # before the bundle, which changes the allocator's settings
    lines.append(
        f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads: {limit / 1e9:.0f} GFLOP/s"
    )

    folder = subset(dataset, scratch / "few", [0, 2], knees, knees // 7)
    run = train(folder, scratch / "run", "paper.yaml", epochs=2, bfloat16=True)
    grader, crops = Grader(scratch / "run", "cpu"), sorted(folder.glob("train/*/*"))
    graded = len(crops) / seconds(lambda: predict(crops, tempfile.mkdtemp(dir=scratch), grader, report=False))
    for name, ours in (("Training", run["knees"] / run["epoch"]), ("Grading", graded)):
        rate, allowed = plain[name]
        lines.append(f"{name}: {ours:.2f} knees/s, {ours / rate:.2f} times the plain {rate:.2f}; limit {allowed:.2f}")
    outside = run["epoch"] - run["steps"] - run["validation"]
    lines.append(
        f"Of an epoch: validation {run['validation'] / run['epoch']:.1%}, all else {outside / run['epoch']:.1%}"
    )

    findings = [result.findings[0] for result in grader.read(crops[:BATCH])]
    pairs = CutPatchPair()(torch.stack([it.crop for it in findings if it.crop is not None]))
    exact = grader.bundle.network().requires_grad_(False)(pairs).softmax(1)
    gap = exact - torch.tensor([list(it.probabilities.values()) for it in findings if it.probabilities])
    print(*lines, f"Largest change of a probability by the tuning: {gap.abs().max():.1e}", sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--knees", type=int, default=160, help="in the timed training; a seventh as many validate")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(options.dataset, Path(temporary), options.knees)
