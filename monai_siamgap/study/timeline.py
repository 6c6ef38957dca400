"""A patient's visits: which films belong to one, and in which order they came."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from monai_siamgap.study.knees import StudyFilm, StudyKnee

_FIRST = {"screening": -2.0, "preop": -1.0, "baseline": 0.0, "postop": 0.5, "followup": 0.5}
_WEEKS_A_MONTH = 4.35


class Place(NamedTuple):
    """A visit's number among its patient's, from 1; and whether anything shows that this is its place."""

    number: int
    is_known: bool


def name_visits(films: Sequence[StudyFilm]) -> list[str]:
    """Each one's visit: the table's label for its patient and day, or else its date, or its path's label."""
    labelled = {(it.patient, it.date): it.visit for it in films if it.visit and it.date}
    return [it.visit or labelled.get((it.patient, it.date)) or it.date or it.visit_in_path for it in films]


def order_visits(knees: Sequence[StudyKnee]) -> dict[tuple[str, str], Place]:
    """By patient and visit. Dates give the order, or labels where they place more visits. The others come last."""
    days: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for knee in knees:
        days[knee.film.patient][knee.visit].update({knee.film.date} - {""})
    places = {}
    for patient, visits in days.items():
        by_date = sorted((min(dates), visit) for visit, dates in visits.items() if dates)
        by_label = sorted((rank, visit) for visit in visits if (rank := _rank(visit)) is not None)
        known = [it[1] for it in by_date] if len(by_date) >= len(by_label) else [it[1] for it in by_label]
        for number, visit in enumerate([*known, *sorted(visits.keys() - set(known))], 1):
            places[patient, visit] = Place(number, visit in known or len(visits) == 1)
    return places


def _rank(label: str) -> float | None:
    if match := re.fullmatch(r"(\D*)(\d+)", label):
        return int(match[2]) / (_WEEKS_A_MONTH if match[1] == "week " else 1)
    return _FIRST.get(label)
