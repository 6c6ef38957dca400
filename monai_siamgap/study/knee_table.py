"""``knees.csv``: one row for each patient, side and visit."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from monai_siamgap.files import write_csv
from monai_siamgap.grades import KL_GRADES
from monai_siamgap.labels.columns import GROUP
from monai_siamgap.records.measurements import MeasurementInfo, MeasurementResult
from monai_siamgap.records.models import SEVERITY_THRESHOLD
from monai_siamgap.records.rows import LAST_STUDY_COLUMNS, STUDY_COLUMNS, study_columns
from monai_siamgap.study.changes import (
    GradeChange,
    MeasuredChange,
    courses,
    grade_changes,
    measured_changes,
    years_between,
)
from monai_siamgap.study.groups import groups_of, without_films
from monai_siamgap.study.knee_visits import KneeVisit, knee_visits
from monai_siamgap.study.loading import Study
from monai_siamgap.study.sampling import random_sample

_NO_GRADE_CHANGE, _NOT_MEASURED = GradeChange(), MeasurementResult()


class KneeTable:
    """A study's knees at their visits, and their changes.

    Attributes:
        visits: the rows.
        sample: the random one among them.
        measurements: those that any row may have.
        grade_changes, measured_changes: for each knee that can be followed; the second by measurement and column.
        without_films: how many patients the table puts in a group who have no film.
        replaced: the baselines of the knees that were replaced later.
        groups, group_column: of the visits that have one, and the header of the label table's column for them.
    """

    def __init__(
        self,
        study: Study,
        measurements: Sequence[MeasurementInfo],
        random_labels: bool = False,
        severity_threshold: float = SEVERITY_THRESHOLD,
    ) -> None:
        self.visits, self.measurements = knee_visits(study), measurements
        self.sample = random_sample(study, self.visits, random_labels)
        knees = courses(self.visits)
        self.grade_changes = [grade_changes(knee, severity_threshold) for knee in knees]
        owners = {column.name: info.name for info in measurements for column in info.columns}
        self.measured_changes = {
            info.name: {it.name: [measured_changes(knee, it, owners) for knee in knees] for it in info.followed_columns}
            for info in measurements
        }
        self.replaced = [
            next(iter(changes))
            for knee, changes in zip(knees, self.grade_changes, strict=True)
            if changes and any(it.status == "replaced" and it.place > next(iter(changes)).place for it in knee)
        ]
        self.group_column = next(iter(study.table.roles.get(GROUP, ())), "")
        self.groups = groups_of(self.visits, study.table.rows) if self.group_column else {}
        self.without_films = without_films(study.films, study.table.rows)
        self._years = {
            visit: years_between(next(iter(changes)), visit)
            for knee, changes in zip(knees, self.grade_changes, strict=True)
            for visit in knee
            if changes and visit.place >= next(iter(changes)).place
        }

    @property
    def columns(self) -> list[str]:
        """The header."""
        own = [
            *STUDY_COLUMNS,
            *(name for info in self.measurements for name in study_columns(info)),
            *LAST_STUDY_COLUMNS,
        ]
        return own + [f"{GROUP}_{it}" if it in own else it for it in [self.group_column] if it]

    def rows(self) -> Iterator[list[Any]]:
        """The cells of ``columns``, with None for what is not known."""
        columns, of_grade = self.columns, _by_visit(self.grade_changes)
        of_column = {
            f"{name}_change": _by_visit(list(map(_change_cells, it)))
            for own in self.measured_changes.values()
            for name, it in own.items()
        }
        for visit in self.visits:
            own = _cells(
                visit, of_grade.get(visit, _NO_GRADE_CHANGE), visit in self.sample.knees, self._years.get(visit)
            )
            cells = dict(zip((*STUDY_COLUMNS, *LAST_STUDY_COLUMNS), own, strict=True))
            for name in self.measured_changes:
                result = visit.answer.measurements.get(name, _NOT_MEASURED)
                cells |= {**result.values, f"{name}_version": result.version}
            cells |= {name: changes[visit] for name, changes in of_column.items() if visit in changes}
            if self.group_column:
                cells[columns[-1]] = self.groups.get(visit)
            yield list(map(cells.get, columns))

    def write(self, path: Path) -> None:
        """As a CSV file."""
        write_csv(path, self.columns, self.rows())


def _change_cells(course: Mapping[KneeVisit, MeasuredChange]) -> dict[KneeVisit, float | None]:
    """A baseline that follows another value gets no 0, which would read as a knee that has not changed since."""
    first = next((visit for visit, it in course.items() if it.has_value), None)
    return {visit: None if it.is_baseline and visit is not first else it.value for visit, it in course.items()}


def _by_visit(changes: Sequence[Mapping[KneeVisit, Any]]) -> dict[KneeVisit, Any]:
    return {visit: change for of_knee in changes for visit, change in of_knee.items()}


def _cells(it: KneeVisit, change: GradeChange, is_sampled: bool, years: float | None) -> tuple[Any, ...]:
    knee, film = it.knee, it.knee.film
    return (
        *(film.patient, knee.side, film.date, it.place.number, it.status, it.grade, it.answer.p_oa),
        *(change.grade, _flag(change.incident_oa), it.grade_source, it.model_grade, change.model_grade),
        *(it.reader_grade, len(it.verdicts), _flag(is_sampled), _flag(it.is_discordant)),
        *map(it.answer.probabilities.get, KL_GRADES),
        *(it.label, len({film, *(each.film for each in it.retakes)}), str(knee.record.reason_code or "")),
        *(film.patient_source, str(knee.record.side_source), film.record.file),
        *map(_flag, (knee.record.side_conflict, it.is_knee, it.is_knee and it.is_first)),
        *(years and round(years, 3), _flag(change.progressed), it.width_source),
    )


def _flag(answer: bool | None) -> int | None:
    return None if answer is None else int(answer)
