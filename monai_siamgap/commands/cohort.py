"""Write a study's table of knees, its prevalence, and the agreement with readers."""

import argparse

from monai_siamgap.commands.tables import add_study_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser, "DIR")
    parser.add_argument("--by", default="", metavar="COLUMN", help="compare the groups in this column of the table")


def run(options: argparse.Namespace) -> int:
    from monai_siamgap.study.summarizing import summarize

    table = options.labels, options.project, options.column, options.random_labels, options.by
    summarize(options.results, options.output, *table)
    return 0
