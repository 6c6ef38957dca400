"""Turn films and a label table into a training dataset."""

import argparse
from pathlib import Path

from monai_siamgap.commands import SOME_REFUSED
from monai_siamgap.commands.startup import import_monai_quickly
from monai_siamgap.commands.tables import add_table_arguments
from monai_siamgap.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("films", type=Path, metavar="FILMS", help="a folder of radiographs")
    add("--labels", required=True, type=Path, metavar="TABLE", help="CSV, Excel, an OAI table, or review's readings")
    add("--output", required=True, type=Path, metavar="DATASET", help="a new folder")
    add_table_arguments(parser)


def run(options: argparse.Namespace) -> int:
    import_monai_quickly()
    from monai_siamgap.datasets.preparation import prepare, prepare_readings
    from monai_siamgap.study.verdicts import results_of_readings

    if not (results := results_of_readings(options.labels)):
        left_out = prepare(options.films, options.labels, options.output, options.project, options.column)
    elif options.project or options.column:
        raise UserError("--column and --project are about a label table; give one with --labels")
    else:
        left_out = prepare_readings(options.films, results, options.output)
    return SOME_REFUSED if left_out else 0
