"""``siamgap calibrate``: a results folder and readers' grades to a bundle on those readers' scale."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch

from monai_siamgap.bundles import Bundle
from monai_siamgap.calibration.duplicates import related_groups
from monai_siamgap.calibration.site_bundle import metric_rows, write_site_bundle
from monai_siamgap.calibration.site_map import Trial, fit_map
from monai_siamgap.errors import UserError
from monai_siamgap.files import require_empty
from monai_siamgap.results import ResultsFolder
from monai_siamgap.stats.agreement import compare_grades
from monai_siamgap.study.agreement import ReadKnees, read_knees
from monai_siamgap.study.knee_visits import KneeVisit, knee_visits
from monai_siamgap.study.loading import open_study

logger = logging.getLogger(__name__)

FEWEST_KNEES, FEWEST_GROUPS, ENOUGH_KNEES, MOST_KNEES = 20, 10, 50, 2000
_READ_MORE = "read about 100 with siamgap review --sample 100, or give their grades with --labels"


def calibrate(
    results: Path, output: Path, labels: Path | None = None, project: str | None = None, bundle: Path | None = None
) -> dict[str, Any]:
    """Write a bundle with a map to the readers if cross-validation shows a gain, and else one that grades as before.

    Args:
        results, labels, project: as for ``siamgap cohort``.
        output: a new or empty folder.
        bundle: the one that graded the results. By default, the installed one.

    Returns:
        What the new metadata records: whether the map was ``applied``, and the metrics ``before`` and ``after``.

    Raises:
        UserError: if the results are another model's, or too few knees were read.
    """
    require_empty(output)
    source, study = Bundle(bundle), open_study(results, labels, project)
    _require_own_results(source, study.results)
    read, is_random = _read_knees(knee_visits(study), source.grades)
    knees, grades = [visit.knee for visit, _ in read], np.array([grade for _, grade in read])
    groups, unseen = related_groups(knees, study.results)
    if unseen:
        logger.warning("The films of %d knees are gone, so their near-duplicates could not be looked for.", unseen)
    if (count := len(set(groups))) < FEWEST_GROUPS:
        raise UserError(f"the read knees are of only {count} different patients and images; {_READ_MORE}")
    probabilities = np.array([[knee.record.probabilities[grade] for grade in source.grades] for knee in knees])
    trial = Trial.of(probabilities, np.searchsorted(source.grades, grades), groups)
    record = {
        "applied": trial.has_gain,
        "from_model": source.version,
        "knees": len(knees),
        "groups": count,
        "sample": "random" if is_random else "selected",
        "readers_oa": round(float((grades >= 2).mean()), 4),
        "before": _metrics(trial, trial.before, source.grades),
        "after": _metrics(trial, trial.after, source.grades),
    }
    site = fit_map(probabilities, trial.labels) if record["applied"] else None
    _tell(record, write_site_bundle(source, site, record, output), output)
    return record


def _require_own_results(bundle: Bundle, results: ResultsFolder) -> None:
    """The map goes into the network, so the results must be the softmax of that network's logits."""
    if not results.request.model.is_same(bundle.model):
        raise UserError(
            f"{results.path} was graded by model {results.request.model.version}, not {bundle.version}; "
            "give that model's bundle with --bundle, or grade the films again with this one"
        )
    logits = torch.linspace(-2, 3, len(bundle.grades))
    if not torch.allclose(torch.as_tensor(bundle.build("postprocessing")({"pred": logits})["pred"]), logits.softmax(0)):
        raise UserError(f"the postprocessing of {bundle.root} is more than a softmax; calibrate a bundle without that")


def _read_knees(visits: list[KneeVisit], grades: list[int]) -> tuple[ReadKnees, bool]:
    """The random sample if it is large enough, since other readings saw the model's answer; and else all of them."""
    all_read, all_sampled = read_knees(visit for visit in visits if visit.is_graded)
    read, sampled = ([(visit, grade) for visit, grade in it if grade in grades] for it in (all_read, all_sampled))
    is_random = len(sampled) >= min(ENOUGH_KNEES, len(read))
    knees = sampled if is_random else read
    if len(knees) < FEWEST_KNEES:
        raise UserError(f"only {len(knees)} knees have both the model's grade and a reader's; {_READ_MORE}")
    if len({grade for _, grade in knees}) < 2:
        raise UserError(f"the readers gave all knees one grade, which shows no scale; {_READ_MORE}")
    if unknown := len(all_read) - len(read):
        logger.warning("%d read knees have a grade that this model does not know, and are left out.", unknown)
    if not is_random:
        logger.warning(
            "Not all these knees were drawn at random and read blind, so the metrics may not hold for others."
        )
    if len(knees) < ENOUGH_KNEES:
        logger.warning("With fewer than %d knees, only a large gain can be told from chance.", ENOUGH_KNEES)
    if len(knees) > MOST_KNEES:
        logger.info("%d of the %d read knees are drawn at random, which is plenty.", MOST_KNEES, len(knees))
        knees = [knees[it] for it in np.random.RandomState(0).choice(len(knees), MOST_KNEES, replace=False)]
    return knees, is_random


def _metrics(trial: Trial, probabilities: np.ndarray, classes: list[int]) -> dict[str, Any]:
    grades = np.array(classes)
    found = compare_grades(grades[trial.labels], grades[probabilities.argmax(1)], trial.groups)
    return found | {
        "mean_p_oa": round(float(probabilities[:, grades >= 2].sum(1).mean()), 4),
        "log_loss": round(float(trial.losses(probabilities).mean()), 4),
    }


def _tell(record: dict[str, Any], bundle: Bundle, output: Path) -> None:
    logger.info(
        "%d read knees, in %d groups of one patient or image. The readers find OA in %.1f %% of them.\n",
        *(record["knees"], record["groups"], 100 * record["readers_oa"]),
    )
    for row in [("Cross-validated (95 % interval)", "Before", "After"), *metric_rows(record)]:
        logger.info("%-33s%-26s%s", *row)
    if record["applied"]:
        logger.info("\nThe gain is more than chance. Model %s in %s is on the readers' scale.", bundle.version, output)
        logger.info("Grade with it into a new folder: siamgap predict FOLDER --output DIR --bundle %s", output)
    else:
        logger.info("\nNothing was gained beyond chance, so the bundle in %s grades exactly as before.", output)
