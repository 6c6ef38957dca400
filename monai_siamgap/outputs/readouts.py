"""Measured values in words, as the page and the Secondary Capture show them."""

from collections import defaultdict

from monai_siamgap.records.measurements import Column, MeasurementInfo, MeasurementResult, Value

_SIGNS = {"": "", "1": "", "deg": "°"}


def readouts(info: MeasurementInfo, result: MeasurementResult) -> list[tuple[str, str]]:
    """Each label with its values, such as ``("medial", "4.1 mm (5.0 %)")``. Percentages come last."""
    by_label = defaultdict(list)
    for column in info.shown_columns:
        if column.name in result.values:
            by_label[column.label or column.meaning].append(column)
    found = []
    for label, columns in by_label.items():
        first, *others = (_text(result.values[it.name], it) for it in sorted(columns, key=lambda it: it.unit == "%"))
        found.append((label, f"{first} ({', '.join(others)})" if others else first))
    return found


def explanation(info: MeasurementInfo, result: MeasurementResult) -> str:
    """The sentences that stand beside them."""
    return f"{info.legend if result.values else ''} {result.remark}".strip()


def _text(value: Value, column: Column) -> str:
    """One decimal fewer than the table has."""
    number = f"{value:.{max(column.decimals - 1, 0)}f}" if column.kind == "double" else str(value)
    return number + _SIGNS.get(column.unit, f" {column.unit}")
