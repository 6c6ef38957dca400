"""Fit the model to a site's readers from 50 to 200 read knees."""

import argparse
from pathlib import Path

from monai_siamgap.commands.startup import import_monai_quickly
from monai_siamgap.commands.tables import add_study_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser, "BUNDLE")
    parser.add_argument(
        "--bundle", type=Path, metavar="DIR", help="the one that graded RESULTS (default: the installed one)"
    )


def run(options: argparse.Namespace) -> int:
    import_monai_quickly()
    from monai_siamgap.calibration.calibrating import calibrate

    calibrate(
        options.results,
        options.output,
        options.labels,
        options.project,
        options.bundle,
        options.column,
        options.random_labels,
    )
    return 0
