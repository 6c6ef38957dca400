"""``siamgap calibrate``: a results folder and readers' grades to a bundle on those readers' scale."""

import logging
from collections.abc import Sequence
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
from monai_siamgap.labels.readers import grades_that_count, is_adjudicator
from monai_siamgap.results import ResultsFolder
from monai_siamgap.stats.agreement import compare_grades
from monai_siamgap.study.agreement import Answers, with_grades
from monai_siamgap.study.knee_visits import KneeVisit, across_films, knee_visits
from monai_siamgap.study.loading import open_study
from monai_siamgap.study.sampling import RandomSample, Sampled, random_sample

logger = logging.getLogger(__name__)

FEWEST_KNEES, FEWEST_GROUPS, ENOUGH_KNEES, MOST_KNEES = 20, 10, 50, 2000
_READ_MORE = (
    "read about 100 with siamgap review --sample 100, or give a random sample with --labels and --random-labels"
)
_TABLE_FAULTS = {
    "selected": "the label table has only some of the knees; if they were drawn at random, add --random-labels",
    "contradicted": "the label table is no random sample: the model scores its knees unlike the others (p < 0.001)",
}


def calibrate(
    results: Path,
    output: Path,
    labels: Path | None = None,
    project: str | None = None,
    bundle: Path | None = None,
    columns: Sequence[str] = (),
    random_labels: bool = False,
) -> dict[str, Any]:
    """Write a bundle with a map to the readers if cross-validation shows a gain, and else one that grades as before.

    Args:
        results, labels, project, columns, random_labels: as for ``siamgap cohort``.
        output: a new or empty folder.
        bundle: the one that graded the results. By default, the installed one.

    Returns:
        What the new metadata records: whether the map was ``applied``, and the metrics ``before`` and ``after``.

    Raises:
        UserError: if the results are another model's, or too few knees were read.
    """
    require_empty(output)
    source, folder = Bundle(bundle), ResultsFolder(results)
    _require_own_results(source, folder)
    study = open_study(folder, labels, project, columns)
    visits = knee_visits(study)
    read, is_random = _read_knees(visits, random_sample(study, visits, random_labels), source.grades)
    answers = Answers.of(read)
    knees, grades = [visit.knee for visit in answers.knees], answers.grades
    groups, unseen = related_groups(knees, folder)
    if unseen:
        logger.warning("The films of %d knees are gone, so their near-duplicates could not be looked for.", unseen)
    if (count := len(set(groups))) < FEWEST_GROUPS:
        raise UserError(f"the read knees are of only {count} different patients and images; {_READ_MORE}")
    probabilities = np.array([[knee.record.probabilities[grade] for grade in source.grades] for knee in knees])
    trial = Trial.of(probabilities, np.searchsorted(source.grades, grades), groups, answers.weights)
    record = {
        "applied": trial.has_gain,
        "from_model": source.version,
        "knees": len(read),
        "groups": count,
        "sample": "random" if is_random else "selected",
        "readers_oa": round(float(np.average(grades >= 2, weights=answers.weights)), 4),
        "before": _metrics(trial, trial.before, source.grades),
        "after": _metrics(trial, trial.after, source.grades),
    }
    site = fit_map(probabilities, trial.labels, trial.weights) if record["applied"] else None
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


def _read_knees(
    visits: list[KneeVisit], sample: RandomSample, grades: list[int]
) -> tuple[dict[KneeVisit, Sampled], bool]:
    """The random sample if it is large enough, since other readings saw the model's answer; and else those too.

    Nobody knows what a label table's knees were chosen for, so they count only as a random sample.
    """
    reviewed = {
        it: Sampled(said | {reader: verdict for reader, verdict in it.verdicts.items() if is_adjudicator(reader)}, 1)
        for it in visits
        if (said := across_films(film.readings for film in it.films))
    }
    offered = with_grades({it: found for it, found in (reviewed | dict(sample.knees)).items() if it.is_graded})
    read = {it: found for it, found in offered.items() if set(grades_that_count(found.verdicts)) <= set(grades)}
    sampled = {it: found for it, found in read.items() if it in sample.knees}
    is_random = len(sampled) >= min(ENOUGH_KNEES, len(read))
    knees = sampled if is_random else {it: found._replace(weight=1) for it, found in read.items()}
    table_fault = "" if sample.is_census else _TABLE_FAULTS.get(sample.table, "")
    if len(knees) < FEWEST_KNEES:
        raise UserError(
            table_fault or f"only {len(knees)} knees have both the model's grade and a reader's; {_READ_MORE}"
        )
    if len({grade for found in knees.values() for grade in grades_that_count(found.verdicts)}) < 2:
        raise UserError(f"the readers gave all knees one grade, which shows no scale; {_READ_MORE}")
    if table_fault:
        logger.warning("The table's grades are not used: %s.", table_fault)
    if unknown := len(offered) - len(read):
        logger.warning("%d read knees have a grade that this model does not know, and are left out.", unknown)
    if not is_random:
        logger.warning(
            "Not all these knees were drawn at random and read blind, so the metrics may not hold for others."
        )
    if len(knees) < ENOUGH_KNEES:
        logger.warning("With fewer than %d knees, only a large gain can be told from chance.", ENOUGH_KNEES)
    if len(knees) > MOST_KNEES:
        logger.info("%d of the %d read knees are drawn at random, which is plenty.", MOST_KNEES, len(knees))
        items = list(knees.items())
        knees = dict(items[it] for it in np.random.RandomState(0).choice(len(items), MOST_KNEES, replace=False))
    return knees, is_random


def _metrics(trial: Trial, probabilities: np.ndarray, classes: list[int]) -> dict[str, Any]:
    grades = np.array(classes)
    found = compare_grades(grades[trial.labels], grades[probabilities.argmax(1)], trial.groups, trial.weights)
    return found | {
        "mean_p_oa": round(float(np.average(probabilities[:, grades >= 2].sum(1), weights=trial.weights)), 4),
        "log_loss": round(float(np.average(trial.losses(probabilities), weights=trial.weights)), 4),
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
