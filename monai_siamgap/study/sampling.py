"""Which readings are a random sample, and of which knees."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from monai_siamgap.labels.readers import Verdicts, grades_that_count, is_adjudicator
from monai_siamgap.stats.prevalence import FEWEST_READINGS
from monai_siamgap.stats.selection import selection_p_value
from monai_siamgap.study.knee_visits import KneeVisit, across_films
from monai_siamgap.study.loading import Study

TableKind = Literal["", "complete", "random", "selected", "contradicted"]
"""A label table's grades: none; of all knees; a random sample; not said to be one; or said so, and shown not to be."""

_MOST_UNLIKELY = 0.001


class Sampled(NamedTuple):
    """A sampled knee's ``verdicts`` that count for the sample, and the ``weight`` of the knees that it stands for."""

    verdicts: Verdicts
    weight: float


@dataclass(frozen=True)
class RandomSample:
    """What the estimates rest on.

    Attributes:
        knees: the sampled knee-visits. Only first visits count for the prevalence.
        population: the first visits that it was drawn from; none, if too few of them were read.
        table: what the label table is.
        is_census: whether every first visit that the model graded was read.
    """

    knees: Mapping[KneeVisit, Sampled]
    population: Sequence[KneeVisit]
    table: TableKind
    is_census: bool = False


def random_sample(study: Study, visits: Sequence[KneeVisit], random_labels: bool = False) -> RandomSample:
    """The blind readings of the draws, with a label table's grades if it is complete or ``random_labels``."""
    first = [it for it in visits if it.is_first]
    table = _kind_of_table(first, visits, random_labels)
    if _are_all_read(first):
        read = [it for it in (visits if _are_all_read(visits) or table == "random" else first) if it.verdicts]
        return RandomSample(
            {it: Sampled(it.verdicts, 1) for it in read}, [it for it in read if it.is_first], table, True
        )
    draw_of = {knee: number for number, draw in reversed(list(enumerate(study.draws))) for knee in draw.knees}
    by_draw = defaultdict(list)
    for visit in visits:
        by_draw[min((draw_of[it.id] for it in visit.films if it.id in draw_of), default=None)].append(visit)
    knees: dict[KneeVisit, Sampled] = {}
    too_few: dict[KneeVisit, Sampled] = {}
    population = []
    for number, members in by_draw.items():
        sampled = {it: found for it in members if (found := _sampled(it, draw_of, table == "random"))}
        own = [it for it in members if it.is_first]
        share = sum(sampled[it].weight for it in own if it in sampled)
        needed = 1 if number is None or table == "random" else min(study.draws[number].drawn, FEWEST_READINGS)
        if share and len(sampled) >= needed:
            knees |= {it: found._replace(weight=found.weight * len(own) / share) for it, found in sampled.items()}
            population += own
        else:
            too_few |= sampled
    graded = sum(it.is_first and bool(grades_that_count(found.verdicts)) for it, found in knees.items())
    return RandomSample(knees or too_few, population if graded >= FEWEST_READINGS else [], table)


def _are_all_read(visits: Sequence[KneeVisit]) -> bool:
    return any(it.verdicts for it in visits) and all(it.verdicts for it in visits if it.knee.is_graded)


def _kind_of_table(first: Sequence[KneeVisit], visits: Sequence[KneeVisit], random_labels: bool) -> TableKind:
    labelled = {it for it in visits if any(film.labels for film in it.films)}
    if not labelled:
        return ""
    if labelled.issuperset(it for it in first if it.knee.is_graded):
        return "complete"
    if not random_labels:
        return "selected"
    # Knees worsen, so each visit is tested apart. A table without first visits has to pass for a sample of all.
    groups, has_first = defaultdict(list), not labelled.isdisjoint(first)
    for it in (it for it in visits if it.knee.is_graded):
        groups[it.place.number if has_first and not it.is_first else 0].append(it)
    found = [_p_value(group, labelled) for group in groups.values() if not labelled.isdisjoint(group)]
    return "contradicted" if any(p * len(found) < _MOST_UNLIKELY for p in found) else "random"


def _p_value(graded: Sequence[KneeVisit], chosen: Collection[KneeVisit]) -> float:
    severity = np.array([sum(grade * p for grade, p in it.knee.record.probabilities.items()) for it in graded])
    return selection_p_value(
        severity, np.array([it in chosen for it in graded]), np.array([it.cluster for it in graded])
    )


def _sampled(visit: KneeVisit, draw_of: Mapping[str, int], with_labels: bool) -> Sampled | None:
    """A knee that had several films in a draw had as many chances. Its adjudicator's verdict always counts."""
    blind = [it.blind if it.id in draw_of else {} for it in visit.films]
    labels = [it.labels if with_labels else {} for it in visit.films]
    if not any(blind) and not any(labels):
        return None
    verdicts = across_films({**by_table, **by_review} for by_table, by_review in zip(labels, blind, strict=True))
    verdicts = verdicts or next(dict(it) for it in blind if it)  # only a retake was drawn, and it was unreadable
    verdicts |= {reader: it for reader, it in visit.verdicts.items() if is_adjudicator(reader)}
    chances = Counter(bool(it.blind) for it in {it.id: it for it in visit.films if it.id in draw_of}.values())
    return Sampled(verdicts, 1 if any(labels) else chances[True] / chances.total())
