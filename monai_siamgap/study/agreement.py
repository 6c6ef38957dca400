"""The model against the readers, and the readers against each other."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from monai_siamgap.labels.readers import is_consensus
from monai_siamgap.stats.agreement import compare_grades
from monai_siamgap.stats.prevalence import FEWEST_READINGS
from monai_siamgap.study.knee_visits import KneeVisit

ReadKnees = list[tuple[KneeVisit, int]]
"""Knees with their readers' grade."""


def read_knees(visits: Iterable[KneeVisit]) -> tuple[ReadKnees, ReadKnees]:
    """All that were read, and the random sample."""
    visits = list(visits)
    read = [(it, it.reader_grade) for it in visits if it.reader_grade is not None]
    return read, [(it, it.random_grade) for it in visits if it.random_grade is not None]


def agreement(visits: Sequence[KneeVisit]) -> dict[str, Any] | None:
    """None without readers' grades. The random sample is used alone, unless it is tiny and other knees were read."""
    read, sampled = read_knees(visits)
    if not read:
        return None
    is_random = len(sampled) >= min(FEWEST_READINGS, len(read))
    knees = sampled if is_random else read
    found: dict[str, Any] = {"sample": "random" if is_random else "selected", "knees": 0}
    if both := [(grade, it.model_grade, it.cluster) for it, grade in knees if it.is_graded]:
        found |= compare_grades(*np.array(both).T)
    counts, refused = Counter(grade for _, grade in knees), Counter(grade for it, grade in knees if not it.is_graded)
    found["refusals_by_grade"] = [{"grade": it, "read": counts[it], "refused": refused[it]} for it in sorted(counts)]
    found["discordant"] = [
        {"row": row, "reader": it.reader_grade, "model": it.model_grade, "sampled": bool(it.knee.random)}
        for row, it in enumerate(visits, 1)
        if it.is_discordant
    ]
    verdicts = {it: it.knee.random if is_random else it.verdicts for it, _ in knees}
    with_model = {it: {"": str(it.model_grade), **said} for it, said in verdicts.items() if it.is_graded}
    found["by_reader"] = _pairs(with_model, with_model=True)
    # Two readers of one knee can be compared however it was chosen, but not beside the figures of a random sample.
    found["between_readers"] = _pairs(verdicts) or _pairs({it: it.verdicts for it, _ in read})
    found["between_readers_sample"] = found["sample"] if any(len(it) > 1 for it in verdicts.values()) else "selected"
    return found


def _pairs(verdicts: Mapping[KneeVisit, Mapping[str, str]], with_model: bool = False) -> list[dict[str, Any]]:
    """Kappa for each two readers with knees in common; or for each reader and the model, whose name is empty."""
    pairs = defaultdict(list)
    for visit, of_knee in verdicts.items():
        grades = sorted((name, int(it)) for name, it in of_knee.items() if it.isdigit() and not is_consensus(name))
        for (one, first), (other, second) in combinations(grades, 2):
            if with_model != bool(one):
                pairs[(other,) if with_model else (one, other)].append((first, second, visit.cluster))
    found = {names: compare_grades(*np.array(knees).T) for names, knees in sorted(pairs.items())}
    kept = ("knees", "quadratic_kappa", "exact")
    return [{"readers": list(names)} | {it: of[it] for it in kept if it in of} for names, of in found.items()]
