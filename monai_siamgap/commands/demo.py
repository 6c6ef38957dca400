"""Grade averaged knees, and train on drawn phantoms; needs no data."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--output", type=Path, default=Path("siamgap-demo"), metavar="DIR", help="default: %(default)s")


def run(options: argparse.Namespace) -> int:
    from monai_siamgap.demo import run_demo

    run_demo(options.output)
    return 0
