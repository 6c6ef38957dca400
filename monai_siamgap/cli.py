"""The ``siamgap`` command."""

import argparse
import errno
import logging
import sys
from collections.abc import Sequence

from monai_siamgap import __version__
from monai_siamgap.commands import (
    COULD_NOT_RUN,
    INTERRUPTED,
    bundle,
    calibrate,
    cohort,
    compare,
    demo,
    learn,
    merge,
    predict,
    prepare,
    review,
    serve,
)
from monai_siamgap.commands import open as open_page
from monai_siamgap.errors import UserError

_COMMANDS = (open_page, predict, merge, cohort, calibrate, learn, prepare, bundle, compare, review, serve, demo)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="siamgap",
        description="Kellgren-Lawrence grades for knee radiographs. For research, not diagnosis.",
        epilog="Exit status: 0 all done; 3 some files, knees or rows refused; 1 or 2 could not run; 130 stopped.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        name, purpose = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=purpose, description=purpose, epilog=parser.epilog)
        command.set_defaults(command=module)
        module.add_arguments(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = _parser().parse_args(arguments)
    line = "%(asctime)s %(message)s" if options.command is serve else "%(message)s"
    logging.basicConfig(format=line, datefmt="%Y-%m-%d %H:%M:%S", stream=sys.stdout)
    logging.getLogger("monai_siamgap").setLevel(logging.INFO)
    try:
        return options.command.run(options)
    except (UserError, OSError) as error:
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        resumes = is_full and options.command in (predict, merge, serve)
        advice = "; make room, and the same command continues from here" if resumes else ""
        print(f"Error: {error}{advice}", file=sys.stderr)
        return COULD_NOT_RUN
    except KeyboardInterrupt:
        advice = " The same command continues from here." if options.command is predict else ""
        print(f"Stopped.{advice}", file=sys.stderr)
        return INTERRUPTED
