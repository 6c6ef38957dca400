"""``siamgap cohort``: a results folder to ``knees.csv``, ``summary.json`` and ``summary.html``."""

import gc
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from monai_siamgap import __version__
from monai_siamgap.files import file_digest, require_empty, write_json
from monai_siamgap.grades import KL_GRADES
from monai_siamgap.records.knees import SideSource
from monai_siamgap.records.measurements import MeasurementInfo
from monai_siamgap.release import FORMAT, INSTALLED
from monai_siamgap.stats.prevalence import Sample
from monai_siamgap.study.agreement import agreement
from monai_siamgap.study.changes import mean_changes, progression
from monai_siamgap.study.knee_table import KneeTable
from monai_siamgap.study.knee_visits import KneeVisit, frontal_knees
from monai_siamgap.study.knees import OWN_PATIENT
from monai_siamgap.study.loading import Study, open_study
from monai_siamgap.study.summary_page import write_page
from monai_siamgap.study.wording import cautions, headline

logger = logging.getLogger(__name__)

_MOST_VISITS = 12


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
def summarize(results: Path, output: Path, labels: Path | None = None, project: str | None = None) -> dict[str, Any]:
    """Write a study's table and summary into a new folder, and give the content of ``summary.json``.

    Args:
        results: an output folder of ``siamgap predict``, with any readings.
        output: a new or empty folder.
        labels: a label table, or a folder of grade folders. Its grades count as a random sample.
        project: use only the rows of this OAI reading project.
    """
    require_empty(output)
    study = open_study(results, labels, project)
    table, request = KneeTable(study), study.results.request
    summary = {
        "siamgap_format": FORMAT,
        "software": __version__,
        "model": request.model.version,
        "model_grades": list(request.model.grades),
        "is_shipped_model": file_digest(INSTALLED / "models" / "model.pt").startswith(request.model.weights),
        "is_calibrated": request.model.is_calibrated,
        "located": request.locate,
        "counts": _counts(study, table.visits),
        **_prevalence(table.visits, request.model.grades),
        "progression": progression(table.grade_changes),
        "measurements": {info.name: _measurement(table, info) for info in table.measurements},
    }
    if found := agreement(table.visits):
        summary["agreement"] = found
    for info in table.measurements:
        if change := mean_changes(table.measured_changes[info.name], info):
            summary[f"{info.name}_change"] = change
    summary["cautions"] = cautions(summary, table.measurements)
    table.write(output / "knees.csv")
    write_json(output / "summary.json", summary)
    write_page(summary, table.measurements, output)
    for line in (*headline(summary), *summary["cautions"]):
        logger.info("%s", line)
    logger.info("Table:   %s\nSummary: %s", output / "knees.csv", output / "summary.html")
    return summary


def sample_of(visits: Sequence[KneeVisit]) -> Sample:
    """Some knees, with only those readings that were drawn at random."""
    probabilities = [
        [it.answer.probabilities.get(grade, 0) if it.is_graded else None for grade in KL_GRADES] for it in visits
    ]
    return Sample(
        np.array(probabilities, float).reshape(-1, len(KL_GRADES)),
        np.array([it.random_grade for it in visits], float),
        np.array([it.cluster for it in visits], int),
    )


def _counts(study: Study, visits: Sequence[KneeVisit]) -> dict[str, Any]:
    images, not_images = len({it.film for it in study.knees}), len(study.results.not_images())
    films, frontal = [it.knee.film for it in visits], len(frontal_knees(study.knees))
    return {
        "files": images + not_images,
        "not_images": not_images,
        "images": images,
        "findings": len(study.knees),
        "knees": len(visits),
        "patients": len({film.patient for film in films}),
        "visits": len({(it.knee.film.patient, it.place) for it in visits}),
        "own_patients": len({film.patient for film in films if film.patient_source == OWN_PATIENT}),
        "pseudonyms": len({film.patient for film in films if film.patient_source == "pseudonym"}),
        "without_side": sum(not it.knee.side and it.grade is not None for it in visits),
        "doubtful_sides": sum(it.knee.record.side_source == SideSource.IN_DOUBT for it in visits),
        "by_status": dict(Counter(it.status for it in visits).most_common()),
        "by_source": dict(Counter(it.grade_source for it in visits if it.grade is not None).most_common()),
        "read": sum(it.reader_grade is not None for it in visits),
        "sampled": sum(it.random_grade is not None for it in visits),
        "labels": study.labels,
        "unmatched_labels": len(study.unmatched),
        "lost_readings": study.lost_readings,
        "not_knees": len(study.knees) - frontal,
        "retakes": frontal - len(visits),
    }


def _prevalence(visits: Sequence[KneeVisit], grades: Sequence[int]) -> dict[str, Any]:
    sample = sample_of(visits)
    corrected = sample.is_corrected
    found: dict[str, Any] = {"prevalence": None, "prevalence_by_grade": [], "prevalence_basis": None}
    if any(it.is_graded for it in visits) and min(grades) < 2 <= max(grades):
        found["model_prevalence"], found["model_prevalence_by_grade"] = sample.prevalence(corrected=False)
    elif not corrected:
        return found
    found["prevalence"], found["prevalence_by_grade"] = sample.prevalence(corrected)
    found |= {"prevalence_basis": "readings" if corrected else "model", "prevalence_by_visit": []}
    last = max(it.place.number for it in visits)
    for number in range(1, min(last, _MOST_VISITS) + 1) if last > 1 else ():
        knees = [it for it in visits if it.place.number == number]
        of_visit = sample_of(knees)
        is_known = of_visit.is_corrected if corrected else any(it.is_graded for it in knees)
        share = of_visit.prevalence(corrected)[0] if is_known else None
        graded = sum(it.grade is not None for it in knees)
        found["prevalence_by_visit"].append({"visit": number, "knees": graded, "oa": share})
    return found


def _measurement(table: KneeTable, info: MeasurementInfo) -> dict[str, Any]:
    """How many knee-visits each version measured; how many knees were measured twice; and by different versions."""
    results = (it.answer.measurements.get(info.name) for it in table.visits)
    last = [list(of_knee.values())[-1] for of_knee in table.measured_changes[info.name] if len(of_knee) > 1]
    return {
        "versions": dict(Counter(result.version for result in results if result)),
        "followed": len(last),
        "mixed_versions": sum(change.is_other_version for change in last),
    }
