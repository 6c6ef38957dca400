"""Following each knee over its visits: the changes in its grade, and in what is measured on it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monai_siamgap.records.measurements import Column, MeasurementInfo, MeasurementResult, Value
from monai_siamgap.stats.intervals import clustered_mean
from monai_siamgap.study.knee_visits import KneeVisit


@dataclass(frozen=True, slots=True)
class GradeChange:
    """Since a knee's baseline, which is its first visit with a grade.

    Attributes:
        grade, model_grade: the changes in those of :class:`KneeVisit`.
        incident_oa: whether a later visit has OA, if the baseline had none.
        mixes_sources: whether one grade is a reader's and the other the model's.
    """

    grade: int | None = None
    model_grade: int | None = None
    incident_oa: bool | None = None
    mixes_sources: bool = False


@dataclass(frozen=True, slots=True)
class MeasuredChange:
    """Since a knee's first visit with a value of one measurement.

    Attributes:
        values: by column, where the two visits can be compared.
        is_other_version: whether they cannot, because another version of the measurement made one of them.
    """

    values: Mapping[str, float] = field(default_factory=dict)
    is_other_version: bool = False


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


def grade_changes(course: Sequence[KneeVisit]) -> dict[KneeVisit, GradeChange]:
    """For each of a knee's visits that has a grade, from its baseline on."""
    graded = [(visit, visit.grade) for visit in course if visit.grade is not None]
    by_model = next((visit.model_grade for visit, _ in graded if visit.model_grade is not None), 0)
    changes = {}
    for visit, grade in graded:
        baseline, first = graded[0]
        changes[visit] = GradeChange(
            grade - first,
            None if visit.model_grade is None else visit.model_grade - by_model,
            grade >= 2 if visit is not baseline and first < 2 else None,
            visit.grade_source != baseline.grade_source,
        )
    return changes


def measured_changes(course: Sequence[KneeVisit], info: MeasurementInfo) -> dict[KneeVisit, MeasuredChange]:
    """For each of a knee's visits that has a followed value of a measurement, from the first on."""
    columns, results = info.followed_columns, {}
    for visit in course:
        if (result := visit.answer.measurements.get(info.name)) and any(it.name in result.values for it in columns):
            results[visit] = result
    baseline = next(iter(results.values()), MeasurementResult())
    return {
        visit: MeasuredChange(dict(_differences(baseline.values, result.values, columns)))
        if result.version == baseline.version
        else MeasuredChange(is_other_version=True)
        for visit, result in results.items()
    }


def progression(changes: Sequence[Mapping[KneeVisit, GradeChange]]) -> dict[str, int]:
    """Counts of knees, each once however many visits it has."""
    followed = [list(of_knee.values())[1:] for of_knee in changes if len(of_knee) > 1]
    return {
        "followed": len(followed),
        "worsened": sum((later[-1].grade or 0) > 0 for later in followed),
        "improved": sum((later[-1].grade or 0) < 0 for later in followed),
        "at_risk": sum(later[0].incident_oa is not None for later in followed),
        "incident": sum(any(it.incident_oa for it in later) for later in followed),
        "mixed_sources": sum(any(it.mixes_sources for it in later) for later in followed),
    }


def mean_changes(changes: Sequence[Mapping[KneeVisit, MeasuredChange]], info: MeasurementInfo) -> dict[str, Any]:
    """By column, the mean change from each knee's first measured visit to its last; nothing if none has two."""
    last = [list(of_knee.items())[-1] for of_knee in changes if len(of_knee) > 1]
    found = {}
    for name in (column.name for column in info.followed_columns if last):
        known = [(change.values[name], visit.cluster) for visit, change in last if name in change.values]
        values, patients = np.reshape(known, (-1, 2)).T
        found[name] = {"knees": len(known), "patients": len(set(patients)), "mean": clustered_mean(values, patients)}
    return found


def _differences(
    first: Mapping[str, Value], later: Mapping[str, Value], columns: Sequence[Column]
) -> Iterator[tuple[str, float]]:
    for column in columns:
        is_known = column.name in first and column.name in later
        if is_known and all(
            _are_alike(first.get(it.column), later.get(it.column), it.tolerance) for it in column.needs
        ):
            yield column.name, round(float(later[column.name]) - float(first[column.name]), column.decimals)


def _are_alike(first: Value | None, later: Value | None, tolerance: float) -> bool:
    """A number that a visit lacks shows no difference."""
    if isinstance(first, str) or isinstance(later, str):
        return first == later
    return first is None or later is None or abs(later - first) <= tolerance * abs(first)
