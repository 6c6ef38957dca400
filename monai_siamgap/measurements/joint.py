"""An outlined joint in the film's own geometry, and what the measurements that are made on it have in common."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from monai_siamgap.anatomy import Finding
from monai_siamgap.anatomy.margins import Caliper, Margins, Point
from monai_siamgap.anatomy.rims import Plateau
from monai_siamgap.measurements.base import Measurement
from monai_siamgap.radiographs.radiograph import Radiograph
from monai_siamgap.radiographs.spacing import Spacing
from monai_siamgap.records.measurements import ADULT_PLATEAU_MM, Alike, Code, Column, MeasurementResult, Value

Item = TypeVar("Item")

COMPARTMENTS = ("medial", "lateral")
ONE_VIEW = (
    Alike("knee_aspect", 0.1, cause="spacing", is_required=False),
    Alike("rim_distance_pct", margin=1.25, cause="rim"),
)
"""Neither film is squashed, and their rims lie within about 1 mm, which trials allow between a knee's films."""

# A plateau does not grow, so a film on which it seems to was resized or magnified.
_ONE_SCALE = (Alike("spacing_source", cause="spacing"), Alike("plateau_mm", 0.05, cause="spacing"))


@dataclass(frozen=True)
class Joint:
    """A knee whose outline is trusted, and whose compartments are known.

    Attributes:
        margins: on its crop.
        plateaus: at image left and at image right.
        fibula: the side of the image on which it lies.
        pixel: the width and height of the crop's pixels, in the film's columns.
        spacings: the film's.
    """

    margins: Margins
    plateaus: Sequence[Plateau]
    fibula: str
    pixel: Point
    spacings: Sequence[Spacing]

    @cached_property
    def plateau(self) -> float:
        """The tibial plateau's width, in the film's columns."""
        return self.margins.plateau(self.pixel)

    @cached_property
    def spacing(self) -> Spacing | None:
        """The first that gives the plateau an adult's width."""
        low, high = ADULT_PLATEAU_MM
        return next((it for it in self.spacings if low <= self.plateau * it.column_mm <= high), None)

    @property
    def scales(self) -> dict[str, float]:
        """See :class:`MeasurementResult`."""
        scales = {"%": 100 / self.plateau} | ({"mm": self.spacing.column_mm} if self.spacing else {})
        return {unit: round(it, 7) for unit, it in scales.items()}

    @cached_property
    def fixed_calipers(self) -> dict[str, Caliper]:
        """See :meth:`Margins.fixed_calipers`."""
        return self.with_a_floor(self.margins.fixed_calipers(self.pixel))

    def by_compartment(self, pair: Sequence[Item]) -> dict[str, Item]:
        """From what lies at image left and at image right."""
        return dict(zip(COMPARTMENTS, pair[::-1] if self.fibula == "left" else pair, strict=True))

    def with_a_floor(self, pair: Sequence[Item]) -> dict[str, Item]:
        """The same, without a compartment whose floor is a guess."""
        plateaus = self.by_compartment(self.plateaus)
        return {part: it for part, it in self.by_compartment(pair).items() if plateaus[part].is_floor_trusted}

    def lengths(self, by_name: Mapping[str, float]) -> dict[str, Value]:
        """Lengths in the film's columns, as the values of their :func:`length_columns`."""
        values: dict[str, Value] = {f"{name}_pct": 100 * it / self.plateau for name, it in by_name.items()}
        if self.spacing:
            values |= {f"{name}_mm": it * self.spacing.column_mm for name, it in by_name.items()}
        return values


def length_columns(name: str, meaning: str, parts: Sequence[str], codes: Sequence[Code], **more: Any) -> list[Column]:
    """``NAME_pct`` of each part, and then ``NAME_mm``, with a code for each unit. ``{}`` stands for the part."""
    units = (("pct", "%", "% of the plateau", ONE_VIEW), ("mm", "mm", "mm", (*_ONE_SCALE, *ONE_VIEW)))
    return [
        Column(
            f"{name.format(part)}_{suffix}",
            f"{meaning.format(part)}, in {words}",
            unit,
            label=part,
            part=part,
            code=code,
            needs=needs,
            **more,
        )
        for (suffix, unit, words, needs), code in zip(units, codes, strict=True)
        for part in parts
    ]


class JointMeasurement(Measurement):
    """A measurement on the outline of :class:`JointSpaceWidth`, whose remark says why a knee has none."""

    builds_on = ("joint_space",)

    def __call__(self, knee: Finding, film: Radiograph) -> MeasurementResult:
        joint = knee.measurements["joint_space"].detail
        return replace(self.measure(joint, knee), rests_on="joint_space") if joint else MeasurementResult()

    @abstractmethod
    def measure(self, joint: Joint, knee: Finding) -> MeasurementResult:
        """Measure a knee that has a joint."""
