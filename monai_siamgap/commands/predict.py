"""Find and grade every knee, and write a table and a report."""

import argparse
import re
from pathlib import Path

from monai_siamgap.commands import SOME_REFUSED
from monai_siamgap.commands.startup import import_monai_quickly
from monai_siamgap.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="INPUT", help="radiographs, or folders of them")
    add("--output", required=True, type=Path, metavar="DIR", help="a new folder, or an earlier run's to continue it")
    add("--bundle", type=Path, metavar="DIR", help="a trained bundle (default: the installed one)")
    add("--no-report", action="store_true", help="write only predictions.csv")
    add("--dicom", action="store_true", help="also write a Structured Report and a Secondary Capture for DICOM films")
    add("--features", action="store_true", help="also write features.npy, with a row for each graded knee")
    add("--no-locator", action="store_true", help="take every image for a knee crop, without checking that it is one")
    add("--device", help="such as cpu or cuda:1 (default: CUDA if there is one)")
    add("--shard", type=_shard, default=(1, 1), metavar="K/N", help="grade only the Kth of N parts of the cohort")


def run(options: argparse.Namespace) -> int:
    for name in options.inputs:  # before the imports, which take seconds
        if not Path(name).exists():
            raise UserError(f"{name} does not exist")
    import_monai_quickly()
    from monai_siamgap import Grader, predict

    grader = Grader(options.bundle, options.device, locate=not options.no_locator)
    outputs = {"report": not options.no_report, "dicom": options.dicom, "features": options.features}
    summary = predict(options.inputs, options.output, grader, shard=options.shard, **outputs)
    return SOME_REFUSED if summary.refused else 0


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"write K/N, such as 1/4, not {text!r}")
    return int(match[1]), int(match[2])
