"""A patient's visits: which films belong to one, and in which order they came."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from monai_siamgap.labels.visits import in_visit_order
from monai_siamgap.study.knees import StudyFilm, StudyKnee

_LONGEST_VISIT = timedelta(90)


class Place(NamedTuple):
    """A visit's number among its patient's, from 1; and whether anything shows that this is its place."""

    number: int
    is_known: bool


def name_visits(films: Sequence[StudyFilm]) -> list[str]:
    """Each one's visit: the table's label for its patient and day, or else its date, or else its path's label.

    A label joins no films that lie months apart, as "March" would.
    """
    days = defaultdict(set)
    for film in (it for it in films if it.is_labelled and it.date):
        days[film.patient, film.label].add(date.fromisoformat(film.date))
    too_long = {visit for visit, dates in days.items() if max(dates) - min(dates) > _LONGEST_VISIT}
    labelled = {
        (patient, str(day)): label for patient, label in sorted(days.keys() - too_long) for day in days[patient, label]
    }

    def visit(film: StudyFilm) -> str:
        if film.is_labelled and (film.patient, film.label) not in too_long:
            return film.label
        return labelled.get((film.patient, film.date)) or film.date or film.label

    return list(map(visit, films))


def order_visits(knees: Sequence[StudyKnee]) -> dict[tuple[str, str], Place]:
    """By patient and visit. Dates give the order, or labels where they place more visits. The others come last."""
    days: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for knee in knees:
        days[knee.film.patient][knee.visit].update({knee.film.date} - {""})
    places = {}
    for patient, visits in days.items():
        by_date = [visit for _, visit in sorted((min(dates), visit) for visit, dates in visits.items() if dates)]
        known = by_date if len(by_date) == len(visits) else max(by_date, in_visit_order(visits), key=len)
        for number, visit in enumerate([*known, *sorted(visits.keys() - set(known))], 1):
            places[patient, visit] = Place(number, visit in known or len(visits) == 1)
    return places
