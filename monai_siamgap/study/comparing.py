"""Prevalence and change for each group of knees, and each group's difference from the first."""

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
    names = sorted(set(table.groups.values()), key=lambda it: (len(it) if it.isdigit() else 0, it.casefold()))
    groups = [_group(table, name, grades, charted) for name in names]
    differences = [
        {"group": it["name"], "reference": names[0]} | _share_differences(it, groups[0]) for it in groups[1:]
    ]
    numbers = {visit: names.index(name) for visit, name in table.groups.items()}
    for info in table.measurements:
        courses = [it for it in table.measured_changes[info.name] if len(it) > 1 and next(iter(it)) in numbers]
        for column in info.followed_columns if courses else ():
            for key, observe in (("mean", last_changes), ("per_year", rates)):
                means = means_of(seen, numbers) if (seen := observe(courses, column.name)) else None
                for number, it in enumerate(differences, 1):
                    found = it.setdefault(f"{info.name}_change", {}).setdefault(column.name, {})
                    found[key] = means and means.difference(number, 0)
    without = sum(it.is_knee and it.is_first and it not in numbers for it in table.visits)
    return {"column": table.group_column, "groups": groups, "differences": differences, "without_group": without}


def _group(table: KneeTable, name: str, grades: Sequence[int], charted: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    def is_own(visit: KneeVisit | None) -> bool:
        return visit is not None and table.groups.get(visit) == name

    visits = list(filter(is_own, table.visits))
    sample = replace(table.sample, population=list(filter(is_own, table.sample.population)))
    knees, prevalence = [it for it in visits if it.is_knee and it.is_first], first_prevalence(visits, sample, grades)
    found = {
        "name": name,
        "knees": len(knees),
        "patients": len({it.knee.film.patient for it in knees}),
        **{key: prevalence[key] for key in _PREVALENCE},
        "progression": progression(it for it in table.grade_changes if is_own(next(iter(it), None))),
        "over_time": {},
    }
    for info in table.measurements:
        courses = [it for it in table.measured_changes[info.name] if is_own(next(iter(it), None))]
        if change := mean_changes(courses, info):
            found[f"{info.name}_change"] = change
            found["over_time"] |= {column: over_time(courses, column) for column in charted[info.name]}
    return found


def _share_differences(group: dict[str, Any], reference: dict[str, Any]) -> dict[str, Any]:
    """A prevalence by the readers is not compared with one by the model."""
    pairs = {
        key: (group["progression"][key], reference["progression"][key]) for key in ("worsened_share", "incident_share")
    }
    is_one_scale = group["prevalence_basis"] == reference["prevalence_basis"]
    pairs["prevalence"] = (group["prevalence"] if is_one_scale else None), reference["prevalence"]
    return {key: difference(*pair) if all(pair) else None for key, pair in pairs.items()}
