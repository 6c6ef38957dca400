"""Write a study's table of knees, its prevalence, and the agreement with readers."""

import argparse
from pathlib import Path

from monai_siamgap.commands.tables import add_table_arguments


def add_arguments(parser: argparse.ArgumentParser, output: str = "DIR") -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the output folder of predict, with any readings of review")
    add("--labels", type=Path, metavar="TABLE", help="grades, patients or visits: CSV, Excel, or grade folders")
    add("--output", required=True, type=Path, metavar=output, help="a new folder")
    add("--random-labels", action="store_true", help="the table's knees were drawn at random from all of them")
    add_table_arguments(parser)


def run(options: argparse.Namespace) -> int:
    from monai_siamgap.study.summarizing import summarize

    summarize(options.results, options.output, options.labels, options.project, options.column, options.random_labels)
    return 0
