"""A knee's measurements once readers have moved or rejected its calipers, or have measured a marker on its film."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from monai_siamgap.labels.calipers import MARKER, MOVED, REJECTED, ReaderCaliper, length_of
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.records.measurements import (
    PLATEAU_MM,
    SPACING_SOURCE,
    MeasurementInfo,
    MeasurementResult,
    Shape,
    Value,
)

BY_MARKER = "marker"
"""The ``spacing_source`` of such millimetres."""


def calipers_of(knee: KneeRecord) -> dict[tuple[str, str], Shape]:
    """By measurement and part."""
    shapes = ((name, shape) for name, result in knee.measurements.items() for shape in result.shapes)
    return {(name, shape.part): shape for name, shape in shapes if shape.kind == "caliper"}


def scales_of(info: MeasurementInfo, result: MeasurementResult, aspect: float) -> Mapping[str, float]:
    """Those that a result stores, or else its values over its calipers' lengths. Bone on bone alone gives none."""
    if result.scales:
        return result.scales
    lengths = {it.part: length_of(it.points, aspect) for it in result.shapes if it.kind == "caliper"}
    columns = [it for it in info.columns if lengths.get(it.part) and result.values.get(it.name)]
    by_unit = {unit: [it for it in columns if it.unit == unit] for unit in {it.unit for it in columns} - {""}}
    return {
        unit: sum(float(result.values[it.name]) for it in own) / sum(lengths[it.part] for it in own)
        for unit, own in by_unit.items()
    }


def lacks_millimetres(info: MeasurementInfo, result: MeasurementResult) -> bool:
    """Whether a marker could give it some."""
    units = {it.unit for it in info.columns if it.name in result.values}
    return "%" in units and "mm" not in units and any(it.name == PLATEAU_MM for it in info.columns)


def with_calipers(
    knee: KneeRecord, index: int, infos: Sequence[MeasurementInfo], of_film: Sequence[ReaderCaliper]
) -> tuple[KneeRecord, list[ReaderCaliper]]:
    """A film's knee with the mean of the readers' lines, unless any of them rejects a width; and the lines it used."""
    results = dict(knee.measurements)
    declared, used = {it.name: it for it in infos if it.name in results}, []
    markers = [it for it in of_film if it.action == MARKER]
    for name, info in declared.items():
        own = [it for it in of_film if (it.knee, it.measurement) == (str(index), name)]
        drawn = [it for it in (*own, *markers) if it.ends]
        scales = scales_of(info, knee.measurements[name], float(drawn[0].aspect)) if drawn else {}
        family = [it for it in declared.values() if it is info or results[it.name].rests_on == name]
        if scales and (moved := [it for it in own if it.action == MOVED]):
            results[name] = _moved(info, results[name], moved, scales)
            used += moved
        if markers and "%" in scales and lacks_millimetres(info, results[name]):
            whole = fmean(float(it.mm) / it.length for it in markers) * 100 / scales["%"]
            results |= {it.name: _in_millimetres(it, results[it.name], whole) for it in family}
            used += markers
        for line in (it for it in own if it.action == REJECTED):
            results |= {it.name: _without(it, results[it.name], line.part, it is info) for it in family}
            used.append(line)
    return replace(knee, measurements=results), used


def _moved(
    info: MeasurementInfo, result: MeasurementResult, lines: Sequence[ReaderCaliper], scales: Mapping[str, float]
) -> MeasurementResult:
    by_part = {part: [it for it in lines if it.part == part] for part in {it.part for it in lines}}
    values = {
        column.name: round(fmean(it.length for it in by_part[column.part]) * scales[column.unit], column.decimals)
        for column in info.columns
        if column.part in by_part and column.unit in scales
    }
    shapes = tuple(
        Shape.through(np.mean([line.points for line in by_part[it.part]], 0), it.kind, it.part)
        if it.kind == "caliper" and it.part in by_part
        else it
        for it in result.shapes
    )
    return replace(result, values={**result.values, **values}, shapes=shapes)


def _in_millimetres(info: MeasurementInfo, result: MeasurementResult, whole: float) -> MeasurementResult:
    """``whole`` is how many are 100 %."""
    shares = {
        it.part: float(result.values[it.name]) for it in info.columns if it.unit == "%" and it.name in result.values
    }
    values: dict[str, Value] = dict(result.values)
    for it in info.columns:
        if it.name == SPACING_SOURCE:
            values[it.name] = BY_MARKER
            result = replace(result, remark="Millimetres are by a marker that a reader measured.")
        elif it.name == PLATEAU_MM or (it.unit == "mm" and it.part in shares):
            values[it.name] = round(whole * (1 if it.name == PLATEAU_MM else shares[it.part] / 100), it.decimals)
    return replace(result, values=values)


def _without(info: MeasurementInfo, result: MeasurementResult, part: str, is_own: bool) -> MeasurementResult:
    """What only rests on the rejected measurement loses what is followed, of that part or of the whole joint."""
    lost = {it.name for it in info.columns if (it.part == part if is_own else it.is_followed and it.part in (part, ""))}
    values = {name: it for name, it in result.values.items() if name not in lost}
    return replace(result, values=values, shapes=tuple(it for it in result.shapes if not lost or it.part != part))
