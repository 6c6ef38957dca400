"""``siamgap cohort``: a results folder to ``knees.csv``, ``summary.json`` and ``summary.html``."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from monai_siamgap import __version__
from monai_siamgap.bundles.bundle import FORMAT, Bundle
from monai_siamgap.files import require_empty, write_json
from monai_siamgap.prediction.summary import listed_not_images
from monai_siamgap.stats.prevalence import Sample
from monai_siamgap.study.agreement import agreement
from monai_siamgap.study.knee_table import BY_GRADE, knee_table, write_knees
from monai_siamgap.study.loading import Study, open_study
from monai_siamgap.study.origins import OWN_PATIENT
from monai_siamgap.study.sides import IN_DOUBT
from monai_siamgap.study.summary_page import write_page
from monai_siamgap.study.widths import width_change
from monai_siamgap.study.wording import cautions, headline

logger = logging.getLogger(__name__)

_MOST_VISITS = 12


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
    table, left_out = knee_table(study)
    request = study.request
    summary = {
        "siamgap_format": FORMAT,
        "software": __version__,
        "model": request["model"],
        "model_grades": request["grades"],
        "is_shipped_model": request["weights"] == Bundle().weights_hash,
        "is_calibrated": request.get("calibrated", False),
        "located": request["locate"],
        "counts": _counts(study, table) | left_out,
        **_prevalence(table, request["grades"]),
        "progression": _progression(table),
    }
    if found := agreement(table):
        summary["agreement"] = found
    if change := width_change(table):
        summary["joint_space_change"] = change
    summary["cautions"] = cautions(summary)
    write_knees(table, output / "knees.csv")
    write_json(output / "summary.json", summary)
    write_page(summary, output)
    for line in (*headline(summary), *summary["cautions"]):
        logger.info("%s", line)
    logger.info("Table:   %s\nSummary: %s", output / "knees.csv", output / "summary.html")
    return summary


def sample_of(table: pd.DataFrame) -> Sample:
    """A table's knees, with only those readings that were drawn at random."""
    probabilities = np.where(table[["is_graded"]], table[BY_GRADE].fillna(0), np.nan)
    return Sample(probabilities, table.random_grade.to_numpy(float, na_value=np.nan), table.cluster.to_numpy())


def _counts(study: Study, table: pd.DataFrame) -> dict[str, Any]:
    images, not_images = len({it.film for it in study.observations}), len(listed_not_images(study.results))
    return {
        "files": images + not_images,
        "not_images": not_images,
        "images": images,
        "findings": len(study.observations),
        "knees": len(table),
        "patients": table.patient.nunique(),
        "visits": len(table[["patient", "visit"]].drop_duplicates()),
        "own_patients": table.patient[table.patient_source == OWN_PATIENT].nunique(),
        "pseudonyms": table.patient[table.patient_source == "pseudonym"].nunique(),
        "without_side": int(((table.side == "") & table.grade.notna()).sum()),
        "doubtful_sides": int((table.side_source == IN_DOUBT).sum()),
        "by_status": table.status.value_counts().to_dict(),
        "by_source": table.grade_source[table.grade.notna()].value_counts().to_dict(),
        "read": int(table.reader_grade.notna().sum()),
        "sampled": int(table.random_grade.notna().sum()),
        "labels": study.labels,
        "unmatched_labels": len(study.unmatched),
        "lost_readings": study.lost_readings,
    }


def _prevalence(table: pd.DataFrame, grades: list[int]) -> dict[str, Any]:
    sample = sample_of(table)
    corrected = sample.is_corrected
    found: dict[str, Any] = {"prevalence": None, "prevalence_by_grade": [], "prevalence_basis": None}
    if table.is_graded.any() and min(grades) < 2 <= max(grades):
        found["model_prevalence"], found["model_prevalence_by_grade"] = sample.prevalence(corrected=False)
    elif not corrected:
        return found
    found["prevalence"], found["prevalence_by_grade"] = sample.prevalence(corrected)
    found |= {"prevalence_basis": "readings" if corrected else "model", "prevalence_by_visit": []}
    for visit, knees in table[table.visit <= _MOST_VISITS].groupby("visit") if table.visit.max() > 1 else ():
        of_visit = sample_of(knees)
        is_known = of_visit.is_corrected if corrected else knees.is_graded.any()
        share = of_visit.prevalence(corrected)[0] if is_known else None
        found["prevalence_by_visit"].append({"visit": int(visit), "knees": int(knees.grade.count()), "oa": share})
    return found


def _progression(table: pd.DataFrame) -> dict[str, int]:
    """Counts of knees, each once however many visits it has."""
    later = table[table.grade_change.notna()].groupby("knee").tail(-1)
    return {
        "followed": later.knee.nunique(),
        "worsened": int((later.groupby("knee").grade_change.last() > 0).sum()),
        "at_risk": later.knee[later.incident_oa.notna()].nunique(),
        "incident": later.knee[later.incident_oa == 1].nunique(),
        "mixed_sources": later.knee[later.mixes_sources].nunique(),
    }
