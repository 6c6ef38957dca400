"""Read knees in a browser, and keep the grades in readings.csv."""

import argparse
from pathlib import Path

from monai_siamgap.commands.startup import import_monai_quickly


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the output folder of siamgap predict")
    add("--reader", metavar="NAME", help="who reads (default: your user name)")
    add("--sample", type=int, metavar="N", help="read N random knees, without the model's answer")
    add("--port", type=int, metavar="N", help="on 127.0.0.1 (default: 8765, or else any free one)")
    add("--bundle", type=Path, metavar="DIR", help="grades the boxes that you draw (default: the installed one)")


def run(options: argparse.Namespace) -> int:
    import_monai_quickly()
    from monai_siamgap.app.server import review

    review(options.results, options.reader, options.sample, options.port, options.bundle)
    return 0
