"""Copy the installed MONAI bundle out."""

import argparse
from pathlib import Path

from monai_siamgap.commands.startup import import_monai_quickly


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a new folder")
    add("--bundle", type=Path, metavar="DIR", help="copy this one instead, in the present format")


def run(options: argparse.Namespace) -> int:
    import_monai_quickly()
    from monai_siamgap import Bundle

    Bundle(options.bundle).copy_to(options.folder)
    print(f"The bundle is in {options.folder}")
    return 0
