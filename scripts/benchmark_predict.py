"""Time ``siamgap predict`` on an idle machine: python -m scripts.benchmark_predict DATA"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from pydicom import Dataset
from pydicom.uid import DigitalXRayImageStorageForPresentation

from monai_siamgap import Grader, predict
from monai_siamgap.networks.weights import fold_batch_norm
from monai_siamgap.runtime.devices import fast_convolutions
from scripts.timing import seconds

SIAMGAP = str(Path(sys.executable).with_name("siamgap"))


def large_film(source: Path, path: Path) -> None:
    """A one-leg film and its mirror image as an uncompressed 3,000 × 3,000 DICOM."""
    leg = np.asarray(ImageOps.pad(Image.open(source).convert("L"), (1500, 3000)), np.uint16) * 16
    film = Dataset()
    film.set_pixel_data(np.hstack([leg, leg[:, ::-1]]), "MONOCHROME2", 12)
    film.SOPClassUID, film.Modality = DigitalXRayImageStorageForPresentation, "DX"
    film.save_as(path, enforce_file_format=True)


def peak_memory(command: list[str]) -> float:
    """A command's peak resident memory in MB, on Linux."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    return os.wait4(process.pid, 0)[2].ru_maxrss / 1000


def main(data: Path, scratch: Path) -> None:
    def fresh() -> str:
        return tempfile.mkdtemp(dir=scratch)

    def run(*command: str) -> float:
        return seconds(lambda: subprocess.run([fresh() if it == "NEW" else it for it in command], capture_output=True))

    crops = sorted(data.glob("oai-crops/val/*/*"))[::4]
    # First, since a child's peak counts the memory of its parent.
    for count in (500, 5000):
        folder = Path(fresh())
        for index, crop in zip(range(count), cycle(crops)):
            shutil.copyfile(crop, folder / f"{index}{crop.suffix}")
        peak = peak_memory([SIAMGAP, "predict", str(folder), "--output", fresh()])
        print(f"Peak memory, {count} files with the report: {peak:.0f} MB")
    print(f"siamgap --help: {run(SIAMGAP, '--help'):.2f} s")
    print(f"import monai: {run(sys.executable, '-c', 'import monai'):.1f} s")
    print(f"One crop, start to end: {run(SIAMGAP, 'predict', str(crops[0]), '--output', 'NEW'):.1f} s")

    grader, pairs = Grader(device="cpu"), torch.randn(len(crops), 2, 128, 128)
    network = grader.bundle.network().requires_grad_(False)
    ours = len(crops) / seconds(lambda: predict(crops, fresh(), grader, report=False))
    bare = len(crops) / seconds(lambda: [network(batch) for batch in pairs.split(16)])
    network = fold_batch_norm(network)
    with fast_convolutions(), torch.no_grad():
        tuned = len(crops) / seconds(lambda: [network(batch) for batch in pairs.split(16)])
    print(f"Crops without the report: {ours:.1f} knees/s")
    print(f"  {ours / bare:.0%} of the bare network's {bare:.1f}; {ours / tuned:.0%} of its {tuned:.1f} when tuned")
    large_film(sorted(data.glob("whole-films/*"))[1], film := scratch / "film.dcm")
    taken = seconds(lambda: predict(film, fresh(), grader, report=False))
    print(f"3,000 × 3,000 DICOM with {len(grader(film))} knees: {taken:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args().data, Path(temporary))
