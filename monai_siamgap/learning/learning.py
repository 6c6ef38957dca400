"""A results folder and a label table to a bundle that also grades a finding."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monai_siamgap.bundles import Bundle
from monai_siamgap.errors import UserError
from monai_siamgap.files import require_empty
from monai_siamgap.inference import Grader
from monai_siamgap.learning.examples import Examples, examples_of, labelled_knees
from monai_siamgap.learning.finding_bundle import metric_rows, write_finding_bundle
from monai_siamgap.learning.head import FOLDS, cross_validate, fit_head
from monai_siamgap.learning.levels import Levels
from monai_siamgap.measurements.base import require_free_names
from monai_siamgap.measurements.learnt import (
    WHOLE_KNEE,
    FindingModel,
    OrdinalHead,
    column_name,
    features_hash,
    finding_info,
    finding_name,
)
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.request import Request
from monai_siamgap.study.loading import open_study
from monai_siamgap.study.verdicts import results_of_readings
from monai_siamgap.study.wording import decimal

logger = logging.getLogger(__name__)

FEWEST_KNEES, FEWEST_OF_A_LEVEL, _LEAST_KAPPA = 30, 10, 0.2


def learn(
    results: Path,
    labels: Path,
    finding: str,
    output: Path,
    bundle: Path | None = None,
    project: str | None = None,
    columns: Sequence[str] = (),
    levels: Sequence[str] = (),
) -> dict[str, dict[str, Any]]:
    """Write a bundle that grades as before, and also measures a finding. One of the same name is replaced.

    Args:
        results, project, columns: as for ``siamgap cohort``.
        labels: a table with the columns ``NAME_medial`` and ``NAME_lateral``, or ``NAME``.
        finding: the ``NAME``.
        output: a new or empty folder.
        bundle: the one to add it to. By default, the installed one.
        levels: the table's words from the lowest, unless it has whole numbers.

    Returns:
        The cross-validated metrics of each column that was learnt.

    Raises:
        UserError: if no column can be learnt better than chance.
    """
    require_empty(output)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,29}", finding):
        raise UserError(
            f"a finding's name has up to 30 letters, digits and _, and starts with a letter, unlike {finding!r}"
        )
    if not labels.is_file() or results_of_readings(labels):
        raise UserError(f"--labels must be a table with the finding's columns, unlike {labels}")
    source, folder = Bundle(bundle), ResultsFolder(results)
    study = open_study(folder, labels, project, columns, finding=finding)
    scale = Levels(study.table.rows, levels)
    labelled = labelled_knees(study.knees, scale)
    grader = Grader(source, locate=folder.request.locate)
    _require_fit(grader, finding, {part for own in labelled.values() for part in own})
    if not bundle:
        _tell_of_another_bundle(folder.request, grader)

    heads, metrics, failures = {}, {}, []
    parts = examples_of(labelled, folder, grader)
    _require_unswapped([it for part, it in parts.items() if part != WHOLE_KNEE and _are_enough(it)])
    for part, examples in parts.items():
        try:
            metrics[part] = _validated(column_name(finding, part), examples, scale)
            heads[part] = fit_head(examples.features, examples.labels)
        except UserError as error:
            failures.append(str(error))
    if not heads:
        raise UserError(". ".join(failures) or "no labelled knee can be used, so nothing was learnt")
    for failure in failures:
        logger.warning("%s. The new bundle has no such column.", failure)
    write_finding_bundle(source, finding, FindingModel(heads, scale.words, features_hash(source), metrics), output)
    _tell(finding, metrics, source, output)
    return {column_name(finding, part): it for part, it in metrics.items()}


def _require_fit(grader: Grader, finding: str, parts: set[str]) -> None:
    if grader.pipeline.network.whole_crop and parts - {WHOLE_KNEE}:
        raise UserError("this bundle's network reads the whole crop, so it can learn no finding of one compartment")
    learnt = set(map(finding_name, grader.bundle.config("inference.yaml")["measurements"] or ()))
    if same := [it for it in learnt - {finding} if it.lower() == finding.lower()]:  # one file on some disks
        raise UserError(f"the bundle has the finding {same[0]}; spell it so to replace it, or choose another name")
    others = [it for it in grader.pipeline.measurements.infos if it.name not in learnt & {finding}]
    require_free_names(
        [*others, finding_info(finding, FindingModel(dict.fromkeys(parts, OrdinalHead([], [], [])), [], "", {}))]
    )


def _tell_of_another_bundle(request: Request, grader: Grader) -> None:
    names = {it.name for it in grader.pipeline.measurements.infos}
    if not request.model.is_same(grader.pipeline.model) or {it.name for it in request.measurements} - names:
        logger.warning(
            "These results were graded with another bundle than the installed one, to which the finding is added. To "
            "keep that bundle's grades and findings, give it with --bundle."
        )


def _are_enough(examples: Examples) -> bool:
    return len(examples.labels) >= FEWEST_KNEES and len(set(examples.patients)) >= FOLDS


def _require_unswapped(compartments: Sequence[Examples]) -> None:
    """Refuse labels that all fit the other compartment better, and clearly so for one."""
    kappas = [
        [cross_validate(features, it.labels, it.patients)["quadratic_kappa"] for features in (it.features, it.opposite)]
        for it in compartments
        if len(set(it.labels)) > 1
    ]
    is_clear = any(other["low"] > max(own["value"], _LEAST_KAPPA) for own, other in kappas)
    if is_clear and all(other["value"] > own["value"] for own, other in kappas):
        figures = ", and ".join(f"{other['value']:.2f} against {own['value']:.2f}" for own, other in kappas)
        raise UserError(
            f"the labels fit the other compartment better than their own, with a kappa of {figures}; check whether "
            "medial and lateral are swapped, which --column medial=HEADER --column lateral=HEADER mends"
        )


def _validated(column: str, examples: Examples, scale: Levels) -> dict[str, Any]:
    """A column's metrics, if they show that it can be learnt."""
    knees, patients = len(examples.labels), len(set(examples.patients))
    if not _are_enough(examples):
        raise UserError(
            f"{column} has {knees} usable knees of {patients} patients; it needs {FEWEST_KNEES} knees of {FOLDS} "
            "patients, and 100 knees or more are better"
        )
    levels, counts = np.unique(examples.labels, return_counts=True)
    if len(levels) < 2:
        raise UserError(f"{column} has the level {scale.name(levels[0])} on every knee; it needs two levels or more")
    if rare := [
        f"{scale.name(level)} ({count})"
        for level, count in zip(levels, counts, strict=True)
        if count < FEWEST_OF_A_LEVEL
    ]:
        logger.warning(
            "Levels of %s that have under %d knees, too few to learn or check them well: %s.",
            *(column, FEWEST_OF_A_LEVEL, ", ".join(rare)),
        )
    metrics = cross_validate(examples.features, examples.labels, examples.patients)
    if (agreement := metrics["quadratic_kappa"])["low"] <= 0 or agreement["value"] < _LEAST_KAPPA:
        raise UserError(
            f"{column} cannot be learnt clearly better than chance: its cross-validated kappa is {decimal(agreement)}; "
            "check its sides and compartments, or label more knees"
        )
    return metrics


def _tell(finding: str, metrics: dict[str, dict[str, Any]], source: Bundle, output: Path) -> None:
    logger.info("\nCross-validated by patient, with 95 % intervals:")
    for row in metric_rows(finding, metrics):
        logger.info("%-28s%-7s%-10s%-22s%s", *row)
    logger.info("\nThe bundle in %s gives the KL grades of model %s, and this finding.", output, source.version)
    logger.info("Grade with it into a new folder: siamgap predict FOLDER --output DIR --bundle %s", output)
