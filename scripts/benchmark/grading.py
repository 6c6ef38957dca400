"""Grading through Python and the command line."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from pydicom import uid

from monai_siamgap import Bundle, Grader, predict
from monai_siamgap.anatomy.outliner import Outliner
from monai_siamgap.bundles.migration import JOINT_SPACE
from monai_siamgap.compute.parallel import cores
from scripts.benchmark.inputs import CROPS, FILMS, Inputs
from scripts.timing import SIAMGAP, race, run, seconds

_OUTPUTS = {
    "the table alone": {"report": False},
    "with --features": {"report": False, "features": True},
    "with --dicom": {"report": False, "dicom": True},
    "with the report": {"report": True},
}


def plain_rate() -> None:
    """Print the knees a second of the network alone, as anyone would run it. It needs a process of its own."""
    network, batches = Bundle().network(), torch.randn(6, 16, 2, 128, 128)
    with torch.no_grad():
        print(batches.shape[:2].numel() / seconds(lambda: [network(batch) for batch in batches]))


def _predict(inputs: Inputs, files: list[Path], report: bool = False, **options: Any) -> None:
    predict(files, inputs.new_folder(), inputs.grader, report=report, **options)


def crops(inputs: Inputs) -> None:
    """Each round times the plain network too, since a shared machine's speed drifts."""
    ways: dict[str, Any] = {"Grader.read": lambda: [it.rows() for it in inputs.grader.read(inputs.crops)]}
    ways |= {name: partial(_predict, inputs, inputs.crops, **it) for name, it in _OUTPUTS.items() if "dicom" not in it}
    rounds = []
    for _ in range(3):
        rates = {name: CROPS / seconds(work, 1) for name, work in ways.items()}
        rounds.append(rates | {"plain": float(run(sys.executable, "-c", f"import {__name__} as it; it.plain_rate()"))})
    for name in rounds[0]:
        rate, ratio = median(it[name] for it in rounds), median(it[name] / it["plain"] for it in rounds)
        print(f"{CROPS} crops, {name}: {rate:.1f} knees/s, {ratio:.2f} × plain")
    print(f"One crop, Grader(): {1000 * seconds(lambda: inputs.grader(inputs.crops[1]), 9):.0f} ms")


def joint_space(inputs: Inputs) -> None:
    grader = inputs.grader
    films = [(result.findings[0], result.film) for result in grader.read(inputs.crops[::8]) if result.has_grade]
    knees = [knee for knee, _ in films]

    def measure() -> None:
        for knee, film in films:
            assert film is not None
            grader.pipeline.measurements(knee, film)

    def outline() -> None:
        for knee in knees:
            assert knee.crop is not None
            outliner(knee.crop[None])

    threads, outliner = cores(), Outliner.from_weights(grader.bundle.model_file(JOINT_SPACE))
    torch.set_num_threads(1)
    times = race({"measuring": measure, "of which outlining": outline, "grading": lambda: grader.grade(knees)})
    torch.set_num_threads(threads)
    print("A knee on one core:", ", ".join(f"{name} {1000 * it / len(knees):.1f} ms" for name, it in times.items()))


def films(inputs: Inputs) -> None:
    for count in (1, FILMS):
        files, packed = inputs.films[:count], [inputs.film(index, uid.JPEG2000Lossless) for index in range(count)]
        ways = {name: partial(_predict, inputs, files, **options) for name, options in _OUTPUTS.items()}
        times = race(
            ways | {"in JPEG 2000, the table alone": partial(_predict, inputs, packed)}, 7 if count == 1 else 3
        )
        for name, taken in times.items():
            print(f"{count} large films, {name}: {taken / count:.2f} s each, {taken / times['the table alone']:.2f} ×")


def scaling(inputs: Inputs) -> None:
    def on(threads: int, files: list[Path]) -> None:
        torch.set_num_threads(threads)
        _predict(inputs, files)

    packed = [inputs.film(0, uid.JPEG2000Lossless)]
    for name, files in {"Crops": inputs.crops[::2], "Large films": inputs.films, "One JPEG 2000 film": packed}.items():
        one, every = race({"one": partial(on, 1, files), "every": partial(on, cores(), files)}).values()
        print(f"{name} on {cores()} cores against one: {one / every:.2f} ×")


def first_lossless_jpeg(file: str) -> None:
    """Print how much longer a process takes over its first such file than over its second."""
    from monai_siamgap.radiographs import read_radiograph

    first, second = (seconds(partial(read_radiograph, file), 1) for _ in range(2))
    print(f"The first lossless JPEG file is read in {first:.2f} s, and the second in {second:.2f} s")


def start(inputs: Inputs) -> None:
    def command(*arguments: object) -> None:
        run(SIAMGAP, "predict", *arguments, "--output", inputs.new_folder())

    ways: dict[str, Any] = {
        "siamgap --help": partial(run, SIAMGAP, "--help"),
        "import monai": partial(run, sys.executable, "-c", "import monai"),
        "siamgap predict, one crop": partial(command, inputs.crops[0]),
        "siamgap predict, one large film": partial(command, inputs.films[0]),
        "siamgap predict --dicom, one large film": partial(command, inputs.films[0], "--dicom"),
    }
    for name, taken in race(ways).items():
        print(f"{name}: {taken:.2f} s")
    began = time.perf_counter()
    Grader(device="cpu")(inputs.crops[0])
    print(f"A new Grader and its first crop: {time.perf_counter() - began:.2f} s")
    file = str(inputs.film(0, uid.JPEGLosslessSV1))
    print(run(sys.executable, "-c", f"import {__name__} as it; it.first_lossless_jpeg({file!r})"), end="")


def memory(inputs: Inputs) -> None:
    """On Linux. A child's peak counts the memory of its parent, so this comes before the other parts."""
    for count in (500, 5000):
        command: list = [SIAMGAP, "predict", inputs.folder_of(inputs.crops, count), "--output", inputs.new_folder()]
        began, process = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1000
        print(f"siamgap predict, {count} crops with the report: {time.perf_counter() - began:.0f} s, {peak:.0f} MB")
