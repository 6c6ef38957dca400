"""Learn a finding of your own, such as osteophytes, from 100 or more labelled knees."""

import argparse
from pathlib import Path

from monai_siamgap.commands.startup import import_monai_quickly
from monai_siamgap.commands.tables import add_table_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the output folder of predict")
    add("--labels", required=True, type=Path, metavar="TABLE", help="has NAME_medial and NAME_lateral, or NAME")
    add("--finding", required=True, metavar="NAME", help="such as osteophytes")
    add("--output", required=True, type=Path, metavar="BUNDLE", help="a new folder")
    add("--levels", default="", metavar="A,B,C", help="the levels from the lowest, unless they are whole numbers")
    add("--bundle", type=Path, metavar="DIR", help="the one to add the finding to (default: the installed one)")
    add_table_arguments(parser, "medial, lateral, finding")


def run(options: argparse.Namespace) -> int:
    import_monai_quickly()
    from monai_siamgap.learning.learning import learn

    levels = [word for it in options.levels.split(",") if (word := it.strip())]
    table = options.project, options.column, levels
    learn(options.results, options.labels, options.finding, options.output, options.bundle, *table)
    return 0
