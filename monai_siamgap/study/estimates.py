"""A study's prevalence: of each knee at its first visit, and at later visits beside the same knees' first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

import numpy as np

from monai_siamgap.grades import KL_GRADES
from monai_siamgap.labels.readers import grades_that_count
from monai_siamgap.labels.visits import in_visit_order
from monai_siamgap.stats.prevalence import Sample
from monai_siamgap.study.agreement import with_grades
from monai_siamgap.study.changes import courses
from monai_siamgap.study.knee_visits import KneeVisit
from monai_siamgap.study.sampling import RandomSample, Sampled

_MOST_VISITS = 12


def sample_of(visits: Sequence[KneeVisit], read: Mapping[KneeVisit, Sampled]) -> Sample:
    """Some knees, of which those in ``read`` are a random sample."""
    probabilities, answers = np.full((2, len(visits), len(KL_GRADES)), np.nan)
    weights = np.zeros(len(visits))
    for row, it in enumerate(visits):
        if it.is_graded:
            probabilities[row] = [it.answer.probabilities.get(grade, 0) for grade in KL_GRADES]
        if it in read and not it.is_rejected and (grades := grades_that_count(read[it].verdicts)):
            answers[row], weights[row] = np.bincount(grades, minlength=len(KL_GRADES)) / len(grades), read[it].weight
    return Sample(probabilities, answers, np.array([it.cluster for it in visits], int), weights)


def prevalence(visits: Sequence[KneeVisit], sample: RandomSample, grades: Sequence[int]) -> dict[str, Any]:
    """Those keys of ``summary.json``. ``grades`` are the model's."""
    found = first_prevalence(visits, sample, grades)
    return found | (_by_visit(visits, min(grades) < 2 <= max(grades)) if found["prevalence"] else {})


def first_prevalence(visits: Sequence[KneeVisit], sample: RandomSample, grades: Sequence[int]) -> dict[str, Any]:
    """Those that are of each knee's first visit."""
    found: dict[str, Any] = {
        "prevalence": None,
        "prevalence_by_grade": [],
        "prevalence_basis": None,
        "prevalence_knees": 0,
    }
    graded, has_model = [it for it in visits if it.is_first and it.is_graded], min(grades) < 2 <= max(grades)
    if graded and has_model:
        share, by_grade = sample_of(graded, {}).prevalence(corrected=False)
        found |= {
            "model_prevalence": share,
            "model_prevalence_by_grade": by_grade,
            "model_prevalence_knees": len(graded),
        }
        found |= {
            "prevalence": share,
            "prevalence_by_grade": by_grade,
            "prevalence_basis": "model",
            "prevalence_knees": len(graded),
        }
    if (read := sample_of(sample.population, sample.knees)).weights.any():
        found["prevalence"], found["prevalence_by_grade"] = read.prevalence(corrected=True)
        knees = [it for it in sample.population if it.is_knee and it.status not in ("replaced", "unreadable")]
        found |= {
            "prevalence_basis": "readings",
            "prevalence_knees": len(knees),
            "prevalence_read": int((read.weights > 0).sum()),
        }
    return found


def _by_visit(visits: Sequence[KneeVisit], has_model: bool) -> dict[str, Any]:
    """A sample would be of other knees at each visit, so this is by the model alone unless every knee was read."""
    by_readers = all(it.verdicts for it in visits if it.is_graded)
    read = with_grades({it: Sampled(it.verdicts, 1) for it in visits if by_readers})
    pairs = []
    for course in courses(visits):
        known = [it for it in course if (it in read if by_readers else it.is_graded and has_model)]
        pairs += [(known[0], it, number) for number, it in enumerate(course, 1) if it in known]
    has_labels = any(it.label for _, it, _ in pairs)
    groups: dict[str, list[tuple[KneeVisit, KneeVisit, int]]] = defaultdict(list)
    for pair in pairs:
        groups[pair[1].label if has_labels else str(pair[2])].append(pair)
    order = in_visit_order(groups)
    if len(order) < len(groups):
        order = sorted(groups, key=lambda it: (not it, median(number for *_, number in groups[it]), it))
    rows = []
    for number, label in enumerate(order[:_MOST_VISITS] if any(first is not it for first, it, _ in pairs) else (), 1):
        first, now, _ = zip(*groups[label], strict=True)
        at_first, at_visit = (sample_of(it, read).prevalence(by_readers)[0] for it in (first, now))
        rows.append(
            {
                "visit": number,
                "label": label if has_labels else "",
                "knees": len(now),
                "oa": at_visit,
                "oa_at_first": at_first,
            }
        )
    return {"prevalence_by_visit": rows, "prevalence_by_visit_basis": "readings" if by_readers else "model"}
