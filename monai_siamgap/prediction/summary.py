"""The end of a run: the report, the list of files that are no images, and what the console says."""

import csv
import json
import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from monai_siamgap.files import from_cell, write_csv, write_json
from monai_siamgap.outputs.features import join_features
from monai_siamgap.outputs.report import write_report
from monai_siamgap.results.journal import Results
from monai_siamgap.results.layout import DICOM, FINISHED, NOT_IMAGES

logger = logging.getLogger(__name__)


class _Totals(NamedTuple):
    graded: int
    refused: int
    table: Path
    report: Path | None


class Summary(_Totals):
    """How many rows were ``graded`` and ``refused``, and where the ``table`` and the ``report`` are: a tuple of four.

    Attributes:
        not_images: the files that have no row because they are plainly not images.
        unwritten: a file and a reason for each picture or DICOM result that could not be made.
    """

    not_images: tuple[str, ...] = ()
    unwritten: tuple[tuple[str, str], ...] = ()


def finished_cohort(folder: Path) -> list[str]:
    """The keys of the whole cohort's files, in order; none if the folder's last run did not finish."""
    return json.loads((folder / FINISHED).read_bytes()) if (folder / FINISHED).is_file() else []


def listed_not_images(folder: Path) -> list[str]:
    """The files that a finished folder lists as no images."""
    if not (folder / NOT_IMAGES).is_file():
        return []
    with (folder / NOT_IMAGES).open(newline="", encoding="utf-8") as stream:
        return [from_cell(row["file"]) for row in csv.DictReader(stream)]


def finish(results: Results, cohort: list[str], not_images: Sequence[str]) -> Summary:
    """Write what describes the whole folder, mark it as finished with its ``cohort`` of keys, and sum it up."""
    folder, entries = results.folder, list(results.entries())
    counts = Counter(row["status"] for entry in entries for row in entry["rows"])
    if not_images:
        write_csv(folder / NOT_IMAGES, ["file"], ([file] for file in not_images))
    else:
        (folder / NOT_IMAGES).unlink(missing_ok=True)
    report = write_report(results, len(not_images)) if results.request["report"] else None
    if results.request["features"]:
        join_features(folder, entries)
    write_json(folder / FINISHED, cohort)
    summary = Summary(counts["graded"], counts["refused"], results.table, report)
    summary.not_images = tuple(not_images)
    summary.unwritten = tuple((it["rows"][0]["file"], why) for it in entries for why in it.get("unwritten", ()))

    logger.info("Knees graded: %d. Knees or files refused: %d. For research use only.", *summary[:2])
    if not_images:
        logger.info("Files that are not images: %d, listed in %s", len(not_images), folder / NOT_IMAGES)
    logger.info("Table:  %s", results.table)
    if report:
        logger.info("Report: %s", report)
    if results.request["dicom"]:
        logger.info("DICOM:  %d files in %s", len(list((folder / DICOM).glob("*.dcm"))), folder / DICOM)
    for file, why in summary.unwritten:
        logger.warning("%s: %s", file, why)
    return summary
