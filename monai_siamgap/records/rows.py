"""Knees as the rows of ``predictions.csv``, which every route answers with; and the columns of both tables."""

from collections.abc import Iterable, Sequence
from typing import Any

from monai_siamgap.grades import KL_GRADES, PROBABILITY_COLUMNS
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.records.measurements import MeasurementInfo, Value

KNEE_COLUMNS = {
    **dict.fromkeys(("file", "status", "reason", "side", "side_source"), "string"),
    "grade": "long",
    **dict.fromkeys(PROBABILITY_COLUMNS, "double"),
    **dict.fromkeys(Box._fields, "long"),
    "reason_code": "string",
    "second_look": "long",
}
"""The columns before those of the measurements, with their types by MLflow's names."""

STUDY_COLUMNS = (
    *("patient", "side", "date", "visit", "status", "grade", "p_oa", "grade_change", "incident_oa"),
    *("grade_source", "model_grade", "model_grade_change", "reader_grade", "readers", "sampled", "discordant"),
    *(f"p_kl{grade}" for grade in KL_GRADES),
    *("visit_label", "films", "reason_code", "patient_source", "side_source", "file"),
)
"""The same for a study's ``knees.csv``."""

LAST_COLUMN = "side_conflict"
LAST_STUDY_COLUMNS = (LAST_COLUMN, "is_knee", "first_visit", "years_since_baseline", "progressed", "width_source")
"""Those after the measurements' own, in each table."""


def study_columns(info: MeasurementInfo) -> list[str]:
    """A measurement's columns in ``knees.csv``: its values, their changes, what only a study shows, and its version."""
    columns = [it.name for it in info.shown_columns] + [f"{it.name}_change" for it in info.followed_columns]
    return [*columns, *(it.name for it in info.columns if it.shown == "study"), f"{info.name}_version"]


def table_columns(measurements: Iterable[MeasurementInfo]) -> dict[str, str]:
    """All columns, with their types."""
    measured = {column.name: column.kind for info in measurements for column in info.shown_columns}
    return KNEE_COLUMNS | measured | {LAST_COLUMN: "long"}


def table_rows(file: str, knees: Iterable[KneeRecord], measurements: Sequence[MeasurementInfo]) -> list[dict[str, Any]]:
    """A file's knees by :func:`table_columns`, with None for a value that is not known."""
    return [
        knee_cells(file, knee) | measured_cells(knee, measurements) | {LAST_COLUMN: int(knee.side_conflict)}
        for knee in knees
    ]


def knee_cells(file: str, knee: KneeRecord) -> dict[str, Any]:
    """The cells of ``KNEE_COLUMNS``."""
    cells = (
        *(file, knee.status, knee.reason, knee.side, str(knee.side_source), knee.grade),
        *(*map(knee.probabilities.get, KL_GRADES), knee.p_oa, knee.p_early_oa),
        *(map(round, knee.box) if knee.box else [None] * 4),
        *(str(knee.reason_code or ""), int(knee.second_look)),
    )
    return dict(zip(KNEE_COLUMNS, cells, strict=True))


def measured_cells(knee: KneeRecord, measurements: Sequence[MeasurementInfo]) -> dict[str, Value | None]:
    """The cells of the measurements' columns."""
    return {it.name: knee.value(info.name, it.name) for info in measurements for it in info.shown_columns}
