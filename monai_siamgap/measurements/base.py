"""What a measurement is, and running those of a bundle."""

import json
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from monai_siamgap.anatomy import Finding
from monai_siamgap.errors import UserError
from monai_siamgap.files import file_digest, short_hash
from monai_siamgap.radiographs.radiograph import Radiograph
from monai_siamgap.records.measurements import MeasurementInfo, MeasurementResult, Value
from monai_siamgap.records.rows import KNEE_COLUMNS, LAST_STUDY_COLUMNS, STUDY_COLUMNS, study_columns


class Measurement(ABC):
    """Something that is measured on each graded knee. Threads share one.

    Attributes:
        info: its declaration.
        weights: the files that decide its values, if any.
        builds_on: the names of the measurements whose results it reads. Its version covers theirs.
    """

    info: MeasurementInfo
    weights: Sequence[Path] = ()
    builds_on: Sequence[str] = ()
    _arguments: str

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Note the arguments for the version, apart from the ``bundle``'s folder, which may move."""
        measurement, settings = super().__new__(cls), {name: it for name, it in kwargs.items() if name != "bundle"}
        measurement._arguments = json.dumps([args, settings], sort_keys=True, default=lambda it: type(it).__name__)
        return measurement

    @property
    def version(self) -> str:
        """The declared version, and a hash of the weights and the arguments."""
        return f"{self.info.version}+{short_hash([self._arguments, *map(file_digest, self.weights)])}"

    def to(self, device: str) -> None:  # noqa: B027 (most have nothing to load)
        """Get ready to run on a device. A grader calls this once, before the first knee."""

    @abstractmethod
    def __call__(self, knee: Finding, film: Radiograph) -> MeasurementResult:
        """Measure a graded knee, which has its ``crop`` and ``crop_box``, on its upright film."""


class Measurements:
    """A bundle's measurements, whose results are held to their declarations.

    Attributes:
        infos: the declarations, with their full versions.

    Raises:
        UserError: if one is no :class:`Measurement`, stands above one that it builds on, or has a name that is taken.
    """

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        if others := [it for it in measurements if not isinstance(it, Measurement)]:
            raise UserError(f"each of the measurements must be a Measurement, unlike {type(others[0]).__name__}")
        self._measurements = measurements
        self.infos: tuple[MeasurementInfo, ...] = ()
        for it in measurements:
            self.infos += (replace(it.info, version=_full_version(it, self.infos)),)
        require_free_names(self.infos)

    def to(self, device: str) -> None:
        """Get all of them ready."""
        for measurement in self._measurements:
            measurement.to(device)

    def __call__(self, knee: Finding, film: Radiograph) -> Finding:
        """A graded knee with its results. Each measurement sees those of the ones before it."""
        for measurement, info in zip(self._measurements, self.infos, strict=True):
            result = _as_declared(measurement(knee, film), info)
            knee = replace(knee, measurements={**knee.measurements, info.name: result})
        return knee


def require_free_names(infos: Sequence[MeasurementInfo]) -> None:
    """Refuse measurements that share a name or a column, with each other or with the tables' own."""
    columns = [
        *{*KNEE_COLUMNS, *STUDY_COLUMNS, *LAST_STUDY_COLUMNS},
        *(it for info in infos for it in study_columns(info)),
    ]
    for names in (columns, [info.name for info in infos]):
        if taken := [name for name, count in Counter(names).items() if count > 1]:
            raise UserError(f"the name {taken[0]!r} is taken; each measurement and column needs its own")


def _full_version(measurement: Measurement, above: Sequence[MeasurementInfo]) -> str:
    versions = {info.name: info.version for info in above}
    if missing := [name for name in measurement.builds_on if name not in versions]:
        raise UserError(f"the measurement {measurement.info.name} needs {missing[0]} above it in the bundle's list")
    if not measurement.builds_on:
        return measurement.version
    return f"{measurement.info.version}+{short_hash([measurement.version, *map(versions.get, measurement.builds_on)])}"


def _as_declared(result: MeasurementResult, info: MeasurementInfo) -> MeasurementResult:
    if unknown := result.values.keys() - {column.name for column in info.columns}:
        raise UserError(f"the measurement {info.name} gives {min(unknown)!r}, which is none of its columns")
    values: dict[str, Value] = {}
    for column in info.columns:
        if (value := result.values.get(column.name)) is None:
            continue
        if column.kind == "string":
            values[column.name] = str(value)
        elif math.isfinite(number := float(value)):
            values[column.name] = round(number) if column.kind == "long" else round(number, column.decimals)
    return replace(result, values=values, shapes=tuple(result.shapes), version=info.version)
