"""The model against the readers, and the readers against each other."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from monai_siamgap.labels.readers import grades_that_count, is_adjudicator, verdict_that_counts
from monai_siamgap.stats.agreement import compare_grades
from monai_siamgap.stats.prevalence import FEWEST_READINGS
from monai_siamgap.study.knee_visits import KneeVisit
from monai_siamgap.study.sampling import RandomSample, Sampled


class Answers(NamedTuple):
    """Readers' ``grades`` of some ``knees``. An unresolved knee stands once for each reader, and shares its weight."""

    knees: list[KneeVisit]
    grades: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, read: Mapping[KneeVisit, Sampled]) -> Self:
        """The weights add up to the number of knees."""
        counted = {it: grades for it, found in read.items() if (grades := grades_that_count(found.verdicts))}
        weights = np.array([read[it].weight / len(grades) for it, grades in counted.items() for _ in grades])
        return cls(
            [it for it, grades in counted.items() for _ in grades],
            np.array([grade for grades in counted.values() for grade in grades], int),
            weights * len(counted) / weights.sum() if counted else weights,
        )


def with_grades(read: Mapping[KneeVisit, Sampled]) -> dict[KneeVisit, Sampled]:
    """Those that the readers did not call replaced or unreadable."""
    return {it: found for it, found in read.items() if grades_that_count(found.verdicts)}


def agreement(visits: Sequence[KneeVisit], sample: RandomSample) -> dict[str, Any] | None:
    """None without readers' grades. The random sample is used alone, unless it is tiny and other knees were read."""
    read, sampled = (
        with_grades({it: Sampled(it.verdicts, 1) for it in visits if it.verdicts}),
        with_grades(sample.knees),
    )
    if not read:
        return None
    is_random = len(sampled) >= min(FEWEST_READINGS, len(read))
    knees = sampled if is_random else read
    found: dict[str, Any] = {"sample": "random" if is_random else "selected", "knees": 0}
    if (both := Answers.of({it: said for it, said in knees.items() if it.is_graded})).knees:
        by_model, patients = np.array([(it.model_grade, it.cluster) for it in both.knees]).T
        found |= compare_grades(both.grades, by_model, patients, both.weights)
    grades = {it: int(verdict) for it in knees if (verdict := verdict_that_counts(knees[it].verdicts)).isdigit()}
    counts, refused = Counter(grades.values()), Counter(grade for it, grade in grades.items() if not it.is_graded)
    found["unresolved"] = len(knees) - len(grades)
    found["refusals_by_grade"] = [{"grade": it, "read": counts[it], "refused": refused[it]} for it in sorted(counts)]
    found["discordant"] = [
        {"row": row, "reader": it.reader_grade, "model": it.model_grade, "sampled": it in sample.knees}
        for row, it in enumerate(visits, 1)
        if it.is_discordant
    ]
    verdicts = {it: said.verdicts for it, said in knees.items()}
    with_model = {it: {"": str(it.model_grade), **said} for it, said in verdicts.items() if it.is_graded}
    found["by_reader"] = _pairs(with_model, with_model=True)
    # Two readers of one knee can be compared however it was chosen, but not beside the figures of a random sample.
    between = _pairs(verdicts)
    found["between_readers"] = between or _pairs({it: it.verdicts for it in read})
    found["between_readers_sample"] = found["sample"] if between else "selected"
    return found


def _pairs(verdicts: Mapping[KneeVisit, Mapping[str, str]], with_model: bool = False) -> list[dict[str, Any]]:
    """Kappa for each two readers with knees in common; or for each reader and the model, whose name is empty."""
    pairs = defaultdict(list)
    for visit, of_knee in verdicts.items():
        grades = sorted((name, int(it)) for name, it in of_knee.items() if it.isdigit() and not is_adjudicator(name))
        for (one, first), (other, second) in combinations(grades, 2):
            if with_model != bool(one):
                pairs[(other,) if with_model else (one, other)].append((first, second, visit.cluster))
    # Which of two readers is first by name must not even change the bootstrap's samples.
    ordered = {
        names: knees if with_model else min(knees, [(second, first, patient) for first, second, patient in knees])
        for names, knees in sorted(pairs.items())
    }
    found = {names: compare_grades(*np.array(knees).T) for names, knees in ordered.items()}
    kept = ("knees", "quadratic_kappa", "exact")
    return [{"readers": list(names)} | {it: of[it] for it in kept if it in of} for names, of in found.items()]
