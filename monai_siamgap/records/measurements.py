"""What a measurement declares, and what it finds on one knee. Every output is made from these alone."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from monai_siamgap.records.boxes import Box

Value = int | float | str
ShapeKind = Literal["outline", "line", "caliper"]

SCHEME = "99SIAMGAP"
"""The package's private coding scheme."""

SPACING_SOURCE, PLATEAU_MM = "spacing_source", "plateau_mm"
"""The columns that say what gave a knee's millimetres, and how many of them are 100 %."""

ADULT_PLATEAU_MM = (55, 112)
"""From a small knee to a large and magnified one."""


class Code(NamedTuple):
    """A DICOM code."""

    value: str
    scheme: str
    meaning: str


class Alike(NamedTuple):
    """A ``column`` of any measurement in which two visits must agree.

    Attributes:
        column: its name. A text must be the same at both.
        tolerance, margin: a number may differ by this share of the first, and by this much.
        cause: the word under which a summary counts the pairs that do not agree; by default the column's name.
        is_required: whether two visits that both lack it are unlike.
    """

    column: str
    tolerance: float = 0.0
    margin: float = 0.0
    cause: str = ""
    is_required: bool = True


@dataclass(frozen=True)
class Column:
    """One value of a measurement.

    Attributes:
        name: its header in the tables.
        meaning: a few words that say what it is.
        unit: in UCUM's spelling, such as ``mm``, ``%`` or ``deg``.
        label: stands before the value on the page; by default the meaning. Columns of one label are shown together.
        part: the part of the knee, such as ``medial``. The Structured Report has a group for each part.
        code, derivation: its concept in the Structured Report, by default a private code; and how it was derived.
        kind: its type, by MLflow's names.
        decimals: to which a ``double`` is rounded.
        is_followed: whether ``cohort`` gives its change between visits.
        needs: what must be alike at two visits for their values to be compared.
        shown: in ``all`` outputs, only in the ``study``'s table, or ``nowhere``, if it only serves the ``needs``.
    """

    name: str
    meaning: str
    unit: str = ""
    label: str = ""
    part: str = ""
    code: Code | None = None
    derivation: Code | None = None
    kind: Literal["double", "long", "string"] = "double"
    decimals: int = 2
    is_followed: bool = False
    needs: tuple[Alike, ...] = ()
    shown: Literal["all", "study", "nowhere"] = "all"


@dataclass(frozen=True)
class MeasurementInfo:
    """A measurement's declaration. A results folder stores it, and so can be read without the measurement's code.

    Attributes:
        name: an identifier, such as ``joint_space``.
        title: its name for people.
        columns: its values.
        version: raise it when the code gives other values. A pipeline adds a hash of the weights and the arguments.
        code: what is measured, in the Structured Report; by default a private code.
        legend: stands beside its values.
        method: its sentences in a study's methods.
        limits: stands above its changes in a study's summary.
        is_charted: whether a study draws its followed columns by grade and over time.
        remark_name: the key of its remark in MONAI Label's answer; by default ``NAME_remark``, where it has one.
        has_mask: whether its results have a mask, which MONAI Label then offers as a segmentation.
    """

    name: str
    title: str
    columns: tuple[Column, ...]
    version: str = "1"
    code: Code | None = None
    legend: str = ""
    method: str = ""
    limits: str = ""
    is_charted: bool = True
    remark_name: str = ""
    has_mask: bool = False

    @property
    def shown_columns(self) -> list[Column]:
        """Those of ``predictions.csv``."""
        return [column for column in self.columns if column.shown == "all"]

    @property
    def followed_columns(self) -> list[Column]:
        """Those that have a change."""
        return [column for column in self.columns if column.is_followed]


@dataclass(frozen=True, slots=True)
class Shape:
    """A closed outline, an open line or a caliper on the upright film. Make one with :meth:`through`.

    Attributes:
        kind: how it is drawn.
        bounds: the box around its points.
        packed: in base64, a byte each for the points' x and y, from 0 to 255 across the bounds. Two points are exact.
        part: as in :class:`Column`. It is drawn beside a caliper.
    """

    kind: ShapeKind
    bounds: Box
    packed: str
    part: str = ""

    @classmethod
    def through(cls, points: ArrayLike, kind: ShapeKind = "line", part: str = "") -> Self:
        """From ``[N, 2]`` points ``(x, y)``."""
        points = np.asarray(points, float)
        low, high = points.min(0), points.max(0)
        steps = (255 * (points - low) / np.maximum(high - low, 1e-9)).round().astype(np.uint8)
        return cls(kind, Box(*np.r_[low, high].round(2).tolist()), b64encode(steps.tobytes()).decode(), part)

    @property
    def points(self) -> np.ndarray:
        """``[N, 2]``. An outline ends where it starts."""
        steps = np.frombuffer(b64decode(self.packed), np.uint8).reshape(-1, 2)
        points = steps / 255 * (self.bounds.width, self.bounds.height) + self.bounds[:2]
        return np.vstack([points, points[:1]]) if self.kind == "outline" else points


@dataclass(frozen=True, slots=True)
class MeasurementResult:
    """What a measurement found on one knee.

    Attributes:
        values: by column. What is not known is left out.
        shapes: where it measured.
        remark: a sentence on what the values rest on, or on why there are none.
        mask: a boolean ``[299, 299]`` array over the knee's crop. It is not stored.
        detail: anything for the measurements that build on this one. It is not stored either.
        version: of the measurement that made it, which the pipeline fills in.
        scales: by unit, the length of one of the film's columns. They give a value to a caliper that a reader moves.
        rests_on: the measurement whose outline it was made on. It loses a part that a reader rejects there.
    """

    values: Mapping[str, Value] = field(default_factory=dict)
    shapes: tuple[Shape, ...] = ()
    remark: str = ""
    mask: Annotated[Any, Field(exclude=True)] = field(default=None, repr=False, compare=False)
    detail: Annotated[Any, Field(exclude=True)] = field(default=None, repr=False, compare=False)
    version: str = ""
    scales: Mapping[str, float] = field(default_factory=dict)
    rests_on: str = ""
