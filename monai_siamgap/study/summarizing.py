"""``siamgap cohort``: a results folder to ``knees.csv``, ``summary.json`` and ``summary.html``."""

import gc
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monai_siamgap import __version__
from monai_siamgap.files import file_digest, require_empty, write_csv, write_json
from monai_siamgap.records.measurements import MeasurementInfo
from monai_siamgap.release import FORMAT, INSTALLED
from monai_siamgap.results.folder import ResultsFolder
from monai_siamgap.study.agreement import agreement
from monai_siamgap.study.changes import OTHER_VERSION
from monai_siamgap.study.comparing import compare_groups
from monai_siamgap.study.counting import LEFT_OUT, counts_of, films_left_out
from monai_siamgap.study.estimates import prevalence
from monai_siamgap.study.knee_table import KneeTable
from monai_siamgap.study.loading import Study, open_study
from monai_siamgap.study.summary_page import write_page
from monai_siamgap.study.trends import by_grade, charted_columns, mean_changes, over_time, progression
from monai_siamgap.study.wording import cautions, headline

logger = logging.getLogger(__name__)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A large study is a million records and no garbage, and looking for some would take a quarter of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collecting()
def summarize(
    results: Path,
    output: Path,
    labels: Path | None = None,
    project: str | None = None,
    columns: Sequence[str] = (),
    random_labels: bool = False,
    by: str = "",
) -> dict[str, Any]:
    """Write a study's table and summary into a new folder, and give the content of ``summary.json``.

    Args:
        results: an output folder of ``siamgap predict``, with any readings.
        output: a new or empty folder.
        labels: a label table, or a folder of grade folders.
        project: use only the rows of this OAI reading project.
        columns: each ``ROLE=HEADER``, for the table's columns whose meaning is not certain.
        random_labels: whether the table's knees are a random sample.
        by: the header of the table's column whose groups are compared.
    """
    require_empty(output)
    folder = ResultsFolder(results)
    study, request = open_study(folder, labels, project, columns, by), folder.request
    table = KneeTable(study, request.measurements, random_labels, request.model.severity_threshold)
    charted = {info.name: [it.name for it in charted_columns(table.visits, info)] for info in table.measurements}
    not_images = folder.not_images()
    summary = {
        "siamgap_format": FORMAT,
        "software": __version__,
        "model": request.model.version,
        "model_grades": list(request.model.grades),
        "is_shipped_model": file_digest(INSTALLED / "models" / "model.pt").startswith(request.model.weights),
        "is_calibrated": request.model.is_calibrated,
        "located": request.locate,
        "is_finished": folder.is_finished,
        "shard": list(request.shard),
        "counts": counts_of(study, table.visits, table.sample, len(not_images)),
        "sample": _sample(table),
        **prevalence(table.visits, table.sample, request.model.grades),
        "progression": progression(table.grade_changes, len(table.replaced)),
        "severity_threshold": request.model.severity_threshold,
        "measurements": {info.name: _measurement(table, info, charted[info.name]) for info in table.measurements},
    }
    if found := agreement(table.visits, table.sample):
        summary["agreement"] = found
    for info in table.measurements:
        if change := mean_changes(table.measured_changes[info.name]):
            summary[f"{info.name}_change"] = change
    if by:
        summary["by_group"] = compare_groups(table, request.model.grades, charted)
    summary["cautions"] = cautions(summary, table.measurements)
    table.write(output / "knees.csv")
    write_csv(output / "left_out.csv", ["what", "why"], _left_out(study, table, not_images))
    write_json(output / "summary.json", summary)
    write_page(summary, table.measurements, output)
    for line in (*headline(summary, table.measurements), *summary["cautions"]):
        logger.info("%s", line)
    logger.info("Table:   %s\nSummary: %s", output / "knees.csv", output / "summary.html")
    return summary


def _sample(table: KneeTable) -> dict[str, Any]:
    """What the readings are a sample of."""
    sample = table.sample
    spoken_for, blind = set(sample.population), [it for it in sample.knees if any(film.blind for film in it.films)]
    return {
        "table": sample.table,
        "is_census": sample.is_census,
        "blind": len(blind),
        "is_weighted": len({round(it.weight, 6) for it in sample.knees.values()}) > 1,
        "not_drawn_from": sum(it.is_first and it.is_graded and it not in spoken_for for it in table.visits)
        if spoken_for
        else 0,
    }


def _left_out(study: Study, table: KneeTable, not_images: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each file that counts as no knee's, each retake, and each label that found no knee."""
    yield from ((file, LEFT_OUT["not_images"]) for file in not_images)
    yield from ((film.record.file, LEFT_OUT[why]) for film, why in films_left_out(study, table.visits).items())
    yield from ((it.film.record.file, f"A retake of the {it.side} knee") for own in table.visits for it in own.retakes)
    yield from ((row.where, why) for row, why in study.unmatched.items())


def _measurement(table: KneeTable, info: MeasurementInfo, charted: Sequence[str]) -> dict[str, Any]:
    """How many knee-visits each version measured, and knees twice or by different versions; and the charts' numbers."""
    results, by_column = (
        (it.answer.measurements.get(info.name) for it in table.visits),
        table.measured_changes[info.name],
    )
    knees = [[it for course in courses for it in course.values()] for courses in zip(*by_column.values(), strict=True)]
    return {
        "versions": dict(Counter(result.version for result in results if result)),
        "followed": sum(any(it.has_value and not it.is_baseline for it in changes) for changes in knees),
        "mixed_versions": sum(any(it.cause == OTHER_VERSION for it in changes) for changes in knees),
        "by_grade": {name: by_grade(table.visits, info, name) for name in charted},
        "over_time": {name: over_time(by_column[name]) for name in charted},
    }
