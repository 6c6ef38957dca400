"""Following each knee over its visits: the changes in its grade, and in what is measured on it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from monai_siamgap.labels.visits import days_of
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.records.measurements import Alike, Column
from monai_siamgap.study.knee_visits import KneeVisit

NO_VALUE, OTHER_VERSION = "no_value", "version"
"""Why two visits have no change, beside the causes that a measurement declares."""


@dataclass(frozen=True, slots=True)
class GradeChange:
    """Since a knee's baseline, which is its first visit with a grade.

    Attributes:
        grade, model_grade: the changes in those of :class:`KneeVisit`.
        incident_oa: whether a later visit has OA, if the baseline had none.
        mixes_sources: whether one grade is a reader's and the other the model's.
        is_noise: whether the model alone gives another grade, and its severity has hardly moved that way.
        progressed: whether a later visit has a higher grade. Neither this nor incident OA holds for noise.
    """

    grade: int | None = None
    model_grade: int | None = None
    incident_oa: bool | None = None
    mixes_sources: bool = False
    is_noise: bool = False
    progressed: bool | None = None


class MeasuredChange(NamedTuple):
    """Of one column, since a knee's baseline for it: its first visit with a value that others can be compared with.

    Attributes:
        value: None if the two visits cannot be compared.
        cause: why they cannot.
        years: between the two, if that is known.
        is_baseline: whether they are the same.
        has_value: whether this visit has a value.
    """

    value: float | None
    cause: str
    years: float | None
    is_baseline: bool
    has_value: bool


def courses(visits: Sequence[KneeVisit]) -> list[list[KneeVisit]]:
    """Each knee's visits in order, as far as that is known.

    A knee of unknown side cannot be followed, but it is its own baseline if its patient has no later visit.
    """
    with_several = {it.knee.film.patient for it in visits if it.is_knee and not it.is_first}
    by_knee = defaultdict(list)
    for it in visits:
        if it.is_knee and it.place.is_known and (it.knee.side or it.knee.film.patient not in with_several):
            by_knee[it.knee.film.patient, it.knee.side or it].append(it)
    return list(by_knee.values())


def years_between(first: KneeVisit, later: KneeVisit) -> float | None:
    """By the films' dates, or else by labels that state a time, such as ``baseline`` and ``12 months``."""
    if first is later:
        return 0
    if (start := first.knee.film.date) and (end := later.knee.film.date):
        return (date.fromisoformat(end) - date.fromisoformat(start)).days / 365.25
    since, until = days_of(first.label), days_of(later.label)
    return None if since is None or until is None else (until - since) / 365.25


def grade_changes(course: Sequence[KneeVisit], threshold: float) -> dict[KneeVisit, GradeChange]:
    """For each of a knee's visits that has a grade, from its baseline on. ``threshold`` is the model's."""
    graded = [(visit, visit.grade) for visit in course if visit.grade is not None]
    by_model = next((visit.model_grade for visit, _ in graded if visit.model_grade is not None), 0)
    changes = {}
    for visit, grade in graded:
        baseline, first = graded[0]
        is_noise = grade != first and visit.grade_source == baseline.grade_source == "model"
        is_noise = (
            is_noise and (visit.answer.severity - baseline.answer.severity) * (-1) ** (grade < first) <= threshold
        )
        changes[visit] = GradeChange(
            grade - first,
            None if visit.model_grade is None else visit.model_grade - by_model,
            grade >= 2 and not is_noise if visit is not baseline and first < 2 else None,
            visit.grade_source != baseline.grade_source,
            is_noise,
            None if visit is baseline else grade > first and not is_noise,
        )
    return changes


def measured_changes(
    course: Sequence[KneeVisit], column: Column, owners: Mapping[str, str]
) -> dict[KneeVisit, MeasuredChange]:
    """For each of a knee's visits that the model graded. ``owners`` names the measurement of each column."""
    owner, knees = owners[column.name], {it: it.answer for it in course}
    if not any(owner in knee.measurements for knee in knees.values()):
        return {}
    values = {it: knee.value(owner, column.name) for it, knee in knees.items() if knee.measurements}
    known = [it for it, value in values.items() if value is not None]
    comparable = (it for it in known if len(known) == 1 or not _obstacle(knees[it], knees[it], column, owners))
    baseline = next(comparable, (known or list(values))[0])
    changes = {}
    for visit, value in values.items():
        cause = "" if visit is baseline else _obstacle(knees[baseline], knees[visit], column, owners)
        change = None if cause or value is None else round(float(value) - float(values[baseline] or 0), column.decimals)
        years = years_between(baseline, visit)
        changes[visit] = MeasuredChange(change, cause, years, visit is baseline, value is not None)
    return changes


def _obstacle(first: KneeRecord, later: KneeRecord, column: Column, owners: Mapping[str, str]) -> str:
    """Why a column has no change between two visits, if it has none."""
    one, other = (knee.measurements.get(owners[column.name]) for knee in (first, later))
    if not (one and other) or one.version != other.version:
        return OTHER_VERSION
    if not (one.values and other.values):
        return NO_VALUE
    for need in column.needs:
        if not _are_alike(first, later, need, owners.get(need.column, "")):
            return need.cause or need.column
    return "" if column.name in one.values and column.name in other.values else NO_VALUE


def _are_alike(first: KneeRecord, later: KneeRecord, need: Alike, measurement: str) -> bool:
    """A measurement that saw neither visit asks nothing of them. A value that it could not tell is like no other."""
    if measurement not in first.measurements and measurement not in later.measurements:
        return True
    one, other = first.value(measurement, need.column), later.value(measurement, need.column)
    if isinstance(one, int | float) and isinstance(other, int | float):
        return round(abs(other - one), 9) <= need.tolerance * abs(one) + need.margin
    return one == other and (one is not None or not need.is_required)
