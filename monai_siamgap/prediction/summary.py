"""The end of a run: the report, the features, and what the console says."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from monai_siamgap.outputs.report import write_report
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.records.measurements import MeasurementInfo
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.features import join_features
from monai_siamgap.results.layout import DICOM, NOT_IMAGES

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """What a results folder holds.

    Attributes:
        graded, refused: how many rows.
        table, report: where they are.
        not_images: the files that have no row because they are plainly not images.
        unwritten: a file and a reason for each picture or DICOM result that could not be made.
    """

    graded: int
    refused: int
    table: Path
    report: Path | None
    not_images: tuple[str, ...]
    unwritten: tuple[tuple[str, str], ...]


def finish(results: ResultsFolder, cohort: list[str], not_images: Sequence[str]) -> Summary:
    """Write what describes the whole folder, mark it as finished with its ``cohort`` of keys, and sum it up."""
    folder, request, films = results.path, results.request, results.stored_films()
    report = write_report(results, films, len(not_images)) if request.report else None
    if request.features:
        join_features(folder, films)
    results.mark_finished(cohort, not_images)
    graded = [knee for film in films for knee in film.knees if not knee.reason]
    refused = sum(len(film.knees) for film in films) - len(graded)
    unwritten = tuple((film.file, why) for film in films for why in film.unwritten)

    logger.info("Knees graded: %d. Knees or files refused: %d. For research use only.", len(graded), refused)
    if not_images:
        logger.info("Files that are not images: %d, listed in %s", len(not_images), folder / NOT_IMAGES)
    logger.info("Table:  %s", results.table)
    if report:
        logger.info("Report: %s", report)
    if request.dicom:
        logger.info("DICOM:  %d files in %s", len(list((folder / DICOM).glob("*.dcm"))), folder / DICOM)
    for file, why in unwritten:
        logger.warning("%s: %s", file, why)
    for info in request.measurements:
        _warn_of_other_versions(info, graded)
    return Summary(len(graded), refused, results.table, report, tuple(not_images), unwritten)


def _warn_of_other_versions(info: MeasurementInfo, graded: Sequence[KneeRecord]) -> None:
    versions = [knee.measurements[info.name].version for knee in graded if info.name in knee.measurements]
    lacking, others = len(graded) - len(versions), len(versions) - versions.count(info.version)
    for count, state in ((lacking, "were graded without it"), (others, "keep the values of another version")):
        if count:
            logger.warning("%s: %d knees %s. To measure all alike, use a new output folder.", info.title, count, state)
