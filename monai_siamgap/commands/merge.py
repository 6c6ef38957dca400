"""Join the results of predict --shard into one table and report."""

import argparse
from pathlib import Path

from monai_siamgap.commands import SOME_REFUSED
from monai_siamgap.commands.startup import import_monai_quickly


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("shards", nargs="+", type=Path, metavar="SHARD", help="the output folder of each shard")
    add("--output", required=True, type=Path, metavar="DIR", help="a new folder")


def run(options: argparse.Namespace) -> int:
    import_monai_quickly()
    from monai_siamgap.prediction import merge

    return SOME_REFUSED if merge(options.shards, options.output).refused else 0
