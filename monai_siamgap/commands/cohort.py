"""Write a study's table of knees, its prevalence, and the agreement with readers."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser, output: str = "DIR") -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the output folder of predict, with any readings of review")
    add("--labels", type=Path, metavar="TABLE", help="grades, patients or visits: CSV, Excel, or grade folders")
    add("--output", required=True, type=Path, metavar=output, help="a new folder")
    add("--project", help="in an OAI table, use only this reading project, such as 15")


def run(options: argparse.Namespace) -> int:
    from monai_siamgap.study.summarizing import summarize

    summarize(options.results, options.output, options.labels, options.project)
    return 0
