"""Start here: grade films, read them and sum them up in a browser."""

import argparse
import os
import sys
from pathlib import Path

from monai_siamgap.commands import INTERRUPTED
from monai_siamgap.commands.startup import import_monai_quickly


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="FOLDER", help="of films or results (default: drop films on the page)")
    add("--output", type=Path, metavar="DIR", help="for the results (default: FOLDER-results or siamgap-results, here)")
    add("--port", type=int, metavar="N", help="on 127.0.0.1 (default: 8765, or else any free one)")
    add("--no-browser", action="store_true", help="only print the page's address")
    add("--reader", metavar="NAME", help="who reads (default: your user name)")
    add("--bundle", type=Path, metavar="DIR", help="a trained bundle (default: the installed one)")


def run(options: argparse.Namespace) -> int:
    from monai_siamgap.app.server import serve_app

    try:
        serve_app(
            options.folder,
            options.output,
            reader=options.reader,
            port=options.port,
            bundle=options.bundle,
            browser=not options.no_browser,
            import_monai=import_monai_quickly,
        )
    except KeyboardInterrupt:
        print("Stopped. The same command continues from here.", file=sys.stderr, flush=True)
        os._exit(INTERRUPTED)  # Python would wait for the films that are being graded; the results survive a kill
    return 0
