"""Read knees in a browser, and keep the grades in readings.csv."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the output folder of siamgap predict")
    add("--reader", metavar="NAME", help="who reads (default: your user name)")
    add("--sample", type=int, metavar="N", help="read N random knees, without the model's answer")
    add("--pairs", action="store_true", help="read each knee's visits side by side, with their order hidden")
    add("--adjudicate", action="store_true", help="settle the knees on which readers disagree")
    add("--labels", type=Path, metavar="TABLE", help="further readers for --adjudicate, or visits for --pairs")
    add("--column", action="append", default=[], metavar="ROLE=HEADER", help="what a column of that table means")
    add("--port", type=int, metavar="N", help="on 127.0.0.1 (default: 8765, or else any free one)")
    add("--bundle", type=Path, metavar="DIR", help="grades the boxes that you draw (default: the installed one)")


def run(options: argparse.Namespace) -> int:
    from monai_siamgap.app.server import serve_app

    reading = {name: getattr(options, name) for name in ("sample", "pairs", "adjudicate", "labels")}
    serve_app(
        options.results,
        reader=options.reader,
        port=options.port,
        bundle=options.bundle,
        reading=reading | {"columns": options.column},
    )
    return 0
