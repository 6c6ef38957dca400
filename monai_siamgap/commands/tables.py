"""The options of every command that reads a label table."""

import argparse


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="ROLE=HEADER",
        help="what a column of the table means; repeat it for each. The roles are file, patient, side, grade, "
        "grade_right, grade_left, consensus, reader, date, visit, accession and split. ROLE= switches one off.",
    )
    parser.add_argument("--project", help="in an OAI table, use only this reading project, such as 15")
