"""The options of every command that reads a label table."""

import argparse
from pathlib import Path


def add_table_arguments(
    parser: argparse.ArgumentParser, grades: str = "grade, grade_right, grade_left, consensus"
) -> None:
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=HEADER",
        help="what a column of the table means; repeat it for each. The roles are file, patient, side, "
        f"{grades}, reader, date, visit, accession and split. ROLE= switches one off.",
    )
    parser.add_argument("--project", help="in an OAI table, use only this reading project, such as 15")


def add_study_arguments(parser: argparse.ArgumentParser, output: str) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the output folder of predict, with any readings of review")
    add("--labels", type=Path, metavar="TABLE", help="grades, patients or visits: CSV, Excel, or grade folders")
    add("--output", required=True, type=Path, metavar=output, help="a new folder")
    add("--random-labels", action="store_true", help="the table's knees were drawn at random from all of them")
    add_table_arguments(parser)
