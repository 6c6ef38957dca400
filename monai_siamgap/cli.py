"""The ``siamgap`` command. Each command imports what it needs, so that ``--help`` answers at once."""

import argparse
import errno
import logging
import re
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from monai_siamgap import __version__
from monai_siamgap.errors import UserError
from monai_siamgap.service.settings import TOKEN_VARIABLE, Settings

COULD_NOT_RUN, SOME_REFUSED, INTERRUPTED = 1, 3, 130


def _predict(options: argparse.Namespace) -> int:
    for name in options.inputs:  # before the imports, which take seconds
        if not Path(name).exists():
            raise UserError(f"{name} does not exist")
    from monai_siamgap import Grader, predict

    grader = Grader(options.bundle, options.device, locate=not options.no_locator)
    outputs = {"report": not options.no_report, "dicom": options.dicom, "features": options.features}
    summary = predict(options.inputs, options.output, grader, shard=options.shard, **outputs)
    return SOME_REFUSED if summary.refused else 0


def _merge(options: argparse.Namespace) -> int:
    from monai_siamgap.prediction.predicting import merge

    return SOME_REFUSED if merge(options.shards, options.output).refused else 0


def _cohort(options: argparse.Namespace) -> int:
    from monai_siamgap.study.summarizing import summarize

    summarize(options.results, options.output, options.labels, options.project)
    return 0


def _calibrate(options: argparse.Namespace) -> int:
    from monai_siamgap.calibration.calibrating import calibrate

    calibrate(options.results, options.output, options.labels, options.project, options.bundle)
    return 0


def _prepare(options: argparse.Namespace) -> int:
    from monai_siamgap.datasets.from_readings import prepare_readings
    from monai_siamgap.datasets.preparation import prepare
    from monai_siamgap.study.verdicts import results_of_readings

    if results := results_of_readings(options.labels):
        return SOME_REFUSED if prepare_readings(options.films, results, options.output) else 0
    return SOME_REFUSED if prepare(options.films, options.labels, options.output, options.project) else 0


def _bundle(options: argparse.Namespace) -> int:
    from monai_siamgap import Bundle

    Bundle(options.bundle).copy_to(options.folder)
    print(f"The bundle is in {options.folder}")
    return 0


def _compare(options: argparse.Namespace) -> int:
    from monai_siamgap.training.comparison import compare

    print(compare(options.first, options.second))
    return 0


def _review(options: argparse.Namespace) -> int:
    from monai_siamgap.app.server import review

    review(options.results, options.reader, options.sample, options.port, options.bundle)
    return 0


def _serve(options: argparse.Namespace) -> int:
    given = {field.name: getattr(options, field.name) for field in fields(Settings) if field.init}
    settings = Settings(**{name: value for name, value in given.items() if value is not None})
    try:
        from monai_siamgap.service.serving import serve
    except ModuleNotFoundError as error:
        raise UserError(f"the service needs {error.name}: install monai-siamgap with its [all] extra") from error

    serve(settings, options.bundle, options.device)
    return 0


def _demo(options: argparse.Namespace) -> int:
    from monai_siamgap.demo import run_demo

    run_demo(options.output)
    return 0


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"write K/N, such as 1/4, not {text!r}")
    return int(match[1]), int(match[2])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="siamgap",
        description="Kellgren-Lawrence grades for knee radiographs. For research, not diagnosis.",
        epilog="Exit status: 0 all done; 3 some files, knees or rows refused; 1 or 2 could not run; 130 stopped.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: object, purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, epilog=parser.epilog)
        added.set_defaults(function=function)
        return added

    add = command("predict", _predict, "find and grade every knee, and write a table and a report").add_argument
    add("inputs", nargs="+", metavar="INPUT", help="radiographs, or folders of them")
    add("--output", required=True, type=Path, metavar="DIR", help="a new folder, or an earlier run's to continue it")
    add("--bundle", type=Path, metavar="DIR", help="a trained bundle (default: the installed one)")
    add("--no-report", action="store_true", help="write only predictions.csv")
    add("--dicom", action="store_true", help="also write a Structured Report and a Secondary Capture for DICOM films")
    add("--features", action="store_true", help="also write features.npy, with a row for each graded knee")
    add("--no-locator", action="store_true", help="take every image for a knee crop, without checking that it is one")
    add("--device", help="such as cpu or cuda:1 (default: CUDA if there is one)")
    add("--shard", type=_shard, default=(1, 1), metavar="K/N", help="grade only the Kth of N parts of the cohort")

    add = command("merge", _merge, "join the results of predict --shard into one table and report").add_argument
    add("shards", nargs="+", type=Path, metavar="SHARD", help="the output folder of each shard")
    add("--output", required=True, type=Path, metavar="DIR", help="a new folder")

    for name, function, purpose, output in (
        ("cohort", _cohort, "write a study's table of knees, its prevalence, and the agreement with readers", "DIR"),
        ("calibrate", _calibrate, "fit the model to a site's readers from 50 to 200 read knees", "BUNDLE"),
    ):
        add = command(name, function, purpose).add_argument
        add("results", type=Path, metavar="RESULTS", help="the output folder of predict, with any readings of review")
        add("--labels", type=Path, metavar="TABLE", help="grades, patients or visits: CSV, Excel, or grade folders")
        add("--output", required=True, type=Path, metavar=output, help="a new folder")
        add("--project", help="in an OAI table, use only this reading project, such as 15")
        if function is _calibrate:
            add("--bundle", type=Path, metavar="DIR", help="the one that graded RESULTS (default: the installed one)")

    add = command("prepare", _prepare, "turn films and a label table into a training dataset").add_argument
    add("films", type=Path, metavar="FILMS", help="a folder of radiographs")
    add("--labels", required=True, type=Path, metavar="TABLE", help="CSV, Excel, an OAI table, or review's readings")
    add("--output", required=True, type=Path, metavar="DATASET", help="a new folder")
    add("--project", help="in an OAI table, use only this reading project, such as 15")

    add = command("bundle", _bundle, "copy the installed MONAI bundle out").add_argument
    add("folder", type=Path, metavar="DIR", help="a new folder")
    add("--bundle", type=Path, metavar="DIR", help="copy this one instead, in the present format")

    add = command("compare", _compare, "compare two models on the same knees, with paired intervals").add_argument
    add("first", type=Path, metavar="EVALUATION", help="the folder of an evaluation, a training, or all its folds")
    add("second", type=Path, nargs="?", metavar="EVALUATION", help="without it, the first one's metrics alone")

    add = command("review", _review, "read knees in a browser, and keep the grades in readings.csv").add_argument
    add("results", type=Path, metavar="RESULTS", help="the output folder of siamgap predict")
    add("--reader", metavar="NAME", help="who reads (default: your user name)")
    add("--sample", type=int, metavar="N", help="read N random knees, without the model's answer")
    add("--port", type=int, metavar="N", help="on 127.0.0.1 (default: 8765, or else any free one)")
    add("--bundle", type=Path, metavar="DIR", help="grades the boxes that you draw (default: the installed one)")

    add = command("serve", _serve, "grade the films that a PACS sends or a program uploads, until stopped").add_argument
    add("--store", required=True, type=Path, metavar="DIR", help="a new folder, or an earlier store to continue it")
    add("--dicom-port", type=int, metavar="N", help=f"for C-ECHO and C-STORE (default: {Settings.dicom_port})")
    add("--http-port", type=int, metavar="N", help=f"for /predict, /health and /docs (default: {Settings.http_port})")
    add("--send-to", metavar="AET@HOST:PORT", help="the PACS that gets the results")
    add("--bundle", type=Path, metavar="DIR", help="a trained bundle (default: the installed one)")
    add("--device", help="such as cpu or cuda:1 (default: CUDA if there is one)")
    add("--ae-title", metavar="AET", help=f"the service's own (default: {Settings.ae_title})")
    add("--keep-days", type=float, metavar="N", help=f"keep films this long, or inf (default: {Settings.keep_days})")
    add("--max-upload-mb", type=float, metavar="N", help=f"refuse larger files (default: {Settings.max_upload_mb})")
    add("--film-timeout", type=float, metavar="SECONDS", help=f"the most for a film (default: {Settings.film_timeout})")
    add("--host", metavar="ADDRESS", help=f"any other than {Settings.host} needs --allow and a token")
    add("--allow", action="append", metavar="AET[@ADDRESS]", help="a DICOM caller to accept; repeat it for each")
    add("--token-file", type=Path, metavar="FILE", help=f"holds the HTTP token (default: ${TOKEN_VARIABLE})")
    add("--tls-cert", type=Path, metavar="PEM", help="use TLS on both ports, with this certificate")
    add("--tls-key", type=Path, metavar="PEM", help="its private key, unless the certificate's file holds it")
    add("--tls-ca", type=Path, metavar="PEM", help="DICOM callers need a certificate from this authority")
    add("--send-tls-ca", type=Path, metavar="PEM", help="send over TLS, to a PACS that this authority vouches for")

    add = command("demo", _demo, "train, evaluate and report on drawn phantoms; needs no data").add_argument
    add("--output", type=Path, default=Path("siamgap-demo"), metavar="DIR", help="default: %(default)s")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = _parser().parse_args(arguments)
    line = "%(asctime)s %(message)s" if options.function is _serve else "%(message)s"
    logging.basicConfig(format=line, datefmt="%Y-%m-%d %H:%M:%S", stream=sys.stdout)
    logging.getLogger("monai_siamgap").setLevel(logging.INFO)
    try:
        return options.function(options)
    except (UserError, OSError) as error:
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        resumes = is_full and options.function in (_predict, _merge)
        advice = "; make room, and the same command continues from here" if resumes else ""
        print(f"Error: {error}{advice}", file=sys.stderr)
        return COULD_NOT_RUN
    except KeyboardInterrupt:
        advice = " The same command continues from here." if options.function is _predict else ""
        print(f"Stopped.{advice}", file=sys.stderr)
        return INTERRUPTED
