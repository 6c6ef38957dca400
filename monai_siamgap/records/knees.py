"""The record of one knee."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Self

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.grades import probability_cells
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.measurements import Column, MeasurementInfo, MeasurementResult, Value

SURE_FROM = 0.7
"""A knee needs a second look if its grade's probability is under this; see ``scripts/measure_second_look.py``."""

SEVERITY = MeasurementInfo(
    name="severity",
    title="Severity",
    columns=(
        Column("severity", "Expected KL grade, from 0 to 4", label="expected grade", decimals=3, is_followed=True),
    ),
    method="The severity was the mean of the KL grades, weighted by the model's probabilities.",
    limits="It is the model's, whatever the readers said.",
    is_charted=False,
)


class SideSource(StrEnum):
    """What gave a side. The values are the tables' ``side_source``; the last three occur only in a study."""

    NONE = ""
    TAG = "DICOM tag"
    DESCRIPTION = "DICOM description"
    FOLDER = "folder name"
    FILE = "file name"
    CONVENTION = "reading convention"
    ANATOMY = "anatomy"
    TABLE = "table"
    READER = "reader"
    IN_DOUBT = "in doubt"


@dataclass(frozen=True, kw_only=True, slots=True)
class KneeRecord:
    """A graded knee, a refused knee, or the stand-in of a file that gave none: one row of ``predictions.csv``.

    Attributes:
        side: ``R``, ``L`` or empty.
        side_source: what says so.
        side_conflict: whether the fibula contradicts a side that a tag, a description or a name gives.
        box: in the upright film's whole pixels, and cut off at the picture's edges.
        crop_box: the standard crop's place on the upright film, which can reach beyond it.
        reason_code, reason: why there is no grade, with a remedy.
        grade: the likeliest KL grade.
        probabilities: of each KL grade that the model knows.
        p_oa, p_early_oa: of KL-2 or above, and of KL-2 rather than KL-0, if the model can tell.
        measurements: by name. One that the bundle did not have when the knee was graded is missing.
    """

    side: str = ""
    side_source: SideSource = SideSource.NONE
    side_conflict: bool = False
    box: Box | None = None
    crop_box: Box | None = None
    reason_code: ReasonCode | None = None
    reason: str = ""
    grade: int | None = None
    probabilities: Mapping[int, float] = field(default_factory=dict)
    p_oa: float | None = None
    p_early_oa: float | None = None
    measurements: Mapping[str, MeasurementResult] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.side not in ("R", "L", ""):
            raise ValueError(f"a side is R, L or empty, not {self.side!r}")
        if self.grade is not None and self.grade not in self.probabilities:
            raise ValueError("a grade needs its probability")

    def graded(self, grades: Sequence[int], probabilities: Iterable[float]) -> Self:
        """The same knee with a model's probabilities of its ``grades``, to six digits."""
        exact = dict(zip(grades, probabilities, strict=True))
        *by_grade, p_oa, p_early_oa = probability_cells(grades, exact.values())
        rounded = {grade: p for grade, p in enumerate(by_grade) if p is not None}
        grade = max(exact, key=exact.__getitem__)
        return replace(self, grade=grade, probabilities=rounded, p_oa=p_oa, p_early_oa=p_early_oa)

    def refused(self, refusal: Refusal) -> Self:
        """The same knee with the reason why it gets no grade."""
        return replace(self, reason_code=refusal.code, reason=refusal.reason)

    def value(self, measurement: str, column: str) -> Value | None:
        """A measured value, if it is known."""
        result = self.measurements.get(measurement)
        return result.values.get(column) if result else None

    @property
    def status(self) -> str:
        """``graded`` or ``refused``."""
        return "refused" if self.reason else "graded"

    @property
    def second_look(self) -> bool:
        """Whether a reader should check the grade. A refused knee has none to check."""
        return self.grade is not None and self.probabilities[self.grade] < SURE_FROM

    @property
    def severity(self) -> float:
        """A graded knee's expected grade."""
        return sum(grade * p for grade, p in self.probabilities.items())

    @property
    def lead(self) -> float:
        """By how much a graded knee's likeliest grade leads the next in probability."""
        first, second, *_ = sorted(self.probabilities.values(), reverse=True)
        return first - second


def severity_result(knee: KneeRecord) -> MeasurementResult:
    """A graded knee's ``SEVERITY``."""
    return MeasurementResult({"severity": round(knee.severity, SEVERITY.columns[0].decimals)}, version=SEVERITY.version)
