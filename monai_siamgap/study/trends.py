"""What the knees' changes come to: progression, mean changes, yearly rates, and the numbers behind their charts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from monai_siamgap.grades import KL_GRADES
from monai_siamgap.records.measurements import Column, MeasurementInfo
from monai_siamgap.stats.intervals import estimate, proportion_limits
from monai_siamgap.stats.means import Estimate, GroupMeans, slope, standardised_mean
from monai_siamgap.study.changes import GradeChange, MeasuredChange
from monai_siamgap.study.knee_visits import KneeVisit

Course = Mapping[KneeVisit, MeasuredChange]
_STEPS, _MOST_STEPS = (1 / 52, 1 / 12, 0.25, 0.5, 1, 2, 5), 8  # of a chart's time axis, in years


class Observation(NamedTuple):
    """One knee's ``value``, its ``weight``, and the ``visit`` that tells its patient and its group."""

    visit: KneeVisit
    value: float
    weight: float = 1


def progression(changes: Iterable[Mapping[KneeVisit, GradeChange]], replaced: int) -> dict[str, Any]:
    """Counts of knees, each once however many visits it has; and two of them as shares. Some were ``replaced``."""
    followed = {next(iter(of_knee)): list(of_knee.values())[1:] for of_knee in changes if len(of_knee) > 1}
    worsened = {knee: bool(later[-1].progressed) for knee, later in followed.items()}
    at_risk = {knee: later for knee, later in followed.items() if later[0].incident_oa is not None}
    incident = {knee: any(it.incident_oa for it in later) for knee, later in at_risk.items()}
    return {
        "followed": len(followed),
        "worsened": sum(worsened.values()),
        "improved": sum((it[-1].grade or 0) < 0 and not it[-1].is_noise for it in followed.values()),
        "within_noise": sum(later[-1].is_noise for later in followed.values()),
        "replaced": replaced,
        "at_risk": len(at_risk),
        "incident": sum(incident.values()),
        "mixed_sources": sum(any(it.mixes_sources for it in later) for later in followed.values()),
        "worsened_share": _share(worsened),
        "incident_share": _share(incident),
    }


def _share(hits: Mapping[KneeVisit, bool]) -> Estimate | None:
    if not hits:
        return None
    values, patients = np.array(list(hits.values()), float), np.array([it.cluster for it in hits])
    return estimate(values.mean(), *proportion_limits(values, patients))


def last_changes(courses: Iterable[Course]) -> list[Observation]:
    """Each knee's change from its baseline to its last measured visit, if those can be compared."""
    found = []
    for course in courses:
        for visit, it in [(visit, it) for visit, it in course.items() if it.has_value][-1:]:
            if it.value is not None and not it.is_baseline:
                found.append(Observation(visit, it.value))
    return found


def rates(courses: Iterable[Course]) -> list[Observation]:
    """Each knee's change a year, over all its visits that can be compared with its baseline and have a time."""
    found = []
    for course in courses:
        points = [(it.years, it.value) for it in course.values() if it.value is not None and it.years is not None]
        if len(points) > 1 and (fitted := slope(*zip(*points, strict=True)))[1]:
            found.append(Observation(next(iter(course)), *fitted))
    return found


def means_of(observations: Sequence[Observation], groups: Mapping[KneeVisit, int] | None = None) -> GroupMeans:
    """Of at least one observation."""
    visits, values, weights = zip(*observations, strict=True)
    numbers = None if groups is None else np.array([groups[it] for it in visits])
    return GroupMeans(np.array(values), np.array([it.cluster for it in visits]), numbers, np.array(weights))


def mean_changes(by_column: Mapping[str, Sequence[Course]]) -> dict[str, Any]:
    """By column, how much the knees changed, and which pairs of visits were left out. Nothing if no knee has two."""
    followed = {name: [it for it in courses if len(it) > 1] for name, courses in by_column.items()}
    return {name: _of_column(courses) for name, courses in followed.items() if courses}


def _of_column(courses: Sequence[Course]) -> dict[str, Any]:
    last, yearly = last_changes(courses), rates(courses)
    pairs = [it for course in courses for it in course.values() if not it.is_baseline]
    srm = None
    if yearly:
        visits, values, weights = zip(*yearly, strict=True)
        srm = standardised_mean(np.array(values), np.array([it.cluster for it in visits]), np.array(weights))
    return {
        "knees": len(last),
        "patients": len({it.visit.cluster for it in last}),
        "mean": means_of(last).mean() if last else None,
        "per_year_knees": len(yearly),
        "per_year": means_of(yearly).mean() if yearly else None,
        "srm": srm,
        "pairs": len(pairs),
        "left_out": dict(sorted(Counter(it.cause for it in pairs if it.cause).items())),
    }


def charted_columns(visits: Sequence[KneeVisit], info: MeasurementInfo) -> list[Column]:
    """One followed column of each label: the last, such as millimetres, unless an earlier one has many more values."""
    results = [result for it in visits if info.is_charted and (result := it.answer.measurements.get(info.name))]
    counts = Counter(name for result in results for name in result.values)
    chosen: dict[str, Column] = {}
    for column in (it for it in info.followed_columns if counts[it.name]):
        earlier = chosen.get(label := column.label or column.name)
        if not earlier or counts[column.name] >= 0.8 * counts[earlier.name]:
            chosen[label] = column
    return list(chosen.values())


def by_grade(visits: Sequence[KneeVisit], info: MeasurementInfo, name: str) -> list[dict[str, Any]]:
    """The percentiles of a column for each grade, over the knees at their first visit."""
    values = defaultdict(list)
    for it in visits:
        if it.is_first and (value := it.answer.value(info.name, name)) is not None:
            values[it.grade].append(float(value))
    return [
        {"grade": grade, "knees": len(own)}
        | dict(
            zip(
                ("p5", "q1", "median", "q3", "p95"),
                np.percentile(own, (5, 25, 50, 75, 95)).round(3).tolist(),
                strict=True,
            )
        )
        for grade in KL_GRADES
        if (own := values[grade])
    ]


def over_time(courses: Sequence[Course]) -> list[dict[str, Any]]:
    """The mean change in a column at a few times after baseline."""
    points = [
        (visit, it.years, it.value) for own in courses for visit, it in own.items() if it.years and it.value is not None
    ]
    longest = max((years for _, years, _ in points), default=0)
    step, steps = next((it for it in _STEPS if longest <= _MOST_STEPS * it), _STEPS[-1]), defaultdict(list)
    for point in points:
        steps[round(point[1] / step)].append(point)
    return [
        {
            "years": round(float(np.median([years for _, years, _ in own])), 3),
            "knee_visits": len(own),
            "mean": means_of([Observation(visit, value) for visit, _, value in own]).mean(),
        }
        for _, own in sorted(steps.items())
    ]
