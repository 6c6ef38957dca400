"""Compare two models on the same knees, with paired intervals."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("first", type=Path, metavar="EVALUATION", help="the folder of an evaluation, a training, or all its folds")
    add("second", type=Path, nargs="?", metavar="EVALUATION", help="without it, the first one's metrics alone")


def run(options: argparse.Namespace) -> int:
    from monai_siamgap.training.comparison import compare

    print(compare(options.first, options.second))
    return 0
