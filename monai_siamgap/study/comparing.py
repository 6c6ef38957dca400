"""Prevalence and change for each group of knees, and each group's difference from the first."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from monai_siamgap.stats.intervals import difference
from monai_siamgap.study.estimates import first_prevalence
from monai_siamgap.study.knee_table import KneeTable
from monai_siamgap.study.knee_visits import KneeVisit
from monai_siamgap.study.trends import last_changes, mean_changes, means_of, over_time, progression, rates

_PREVALENCE = ("prevalence", "prevalence_basis", "prevalence_knees")


def compare_groups(table: KneeTable, grades: Sequence[int], charted: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """``by_group`` of ``summary.json``. ``grades`` are the model's, and ``charted`` has columns by measurement."""
    names = sorted(set(table.groups.values()), key=lambda it: re.sub(r"\d+", lambda n: n[0].zfill(20), it.casefold()))
    groups = [_group(table, name, grades, charted) for name in names]
    differences = [
        {"group": it["name"], "reference": names[0]} | _share_differences(it, groups[0]) for it in groups[1:]
    ]
    numbers = {visit: names.index(name) for visit, name in table.groups.items()}
    for measurement, by_column in table.measured_changes.items():
        for column, courses in by_column.items():
            courses = [it for it in courses if len(it) > 1 and next(iter(it)) in numbers]
            for key, observe in (("mean", last_changes), ("per_year", rates)) if courses else ():
                means = means_of(seen, numbers) if (seen := observe(courses)) else None
                for number, it in enumerate(differences, 1):
                    found = it.setdefault(f"{measurement}_change", {}).setdefault(column, {})
                    found[key] = means and means.difference(number, 0)
    without = sum(it.is_knee and it.is_first and it not in numbers for it in table.visits)
    return {
        "column": table.group_column,
        "groups": groups,
        "differences": differences,
        "without_group": without,
        "without_films": table.without_films,
    }


def _group(table: KneeTable, name: str, grades: Sequence[int], charted: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    def is_own(visit: KneeVisit | None) -> bool:
        return visit is not None and table.groups.get(visit) == name

    visits = list(filter(is_own, table.visits))
    sample = replace(table.sample, population=list(filter(is_own, table.sample.population)))
    knees, prevalence = [it for it in visits if it.is_knee and it.is_first], first_prevalence(visits, sample, grades)
    changes = [it for it in table.grade_changes if is_own(next(iter(it), None))]
    found = {
        "name": name,
        "knees": len(knees),
        "patients": len({it.knee.film.patient for it in knees}),
        **{key: prevalence[key] for key in _PREVALENCE},
        "progression": progression(changes, sum(map(is_own, table.replaced))),
        "over_time": {},
    }
    for measurement, by_column in table.measured_changes.items():
        own = {column: [it for it in courses if is_own(next(iter(it), None))] for column, courses in by_column.items()}
        if change := mean_changes(own):
            found[f"{measurement}_change"] = change
            found["over_time"] |= {column: over_time(own[column]) for column in charted[measurement]}
    return found


def _share_differences(group: dict[str, Any], reference: dict[str, Any]) -> dict[str, Any]:
    """A prevalence by the readers is not compared with one by the model."""
    pairs = {
        key: (group["progression"][key], reference["progression"][key]) for key in ("worsened_share", "incident_share")
    }
    is_one_scale = group["prevalence_basis"] == reference["prevalence_basis"]
    pairs["prevalence"] = (group["prevalence"] if is_one_scale else None), reference["prevalence"]
    return {key: difference(*pair) if all(pair) else None for key, pair in pairs.items()}
