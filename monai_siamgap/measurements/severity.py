"""The expected grade, which moves gradually where the likeliest one jumps."""

from monai_siamgap.anatomy import Finding
from monai_siamgap.measurements.base import Measurement
from monai_siamgap.radiographs.radiograph import Radiograph
from monai_siamgap.records.knees import SEVERITY, severity_result
from monai_siamgap.records.measurements import MeasurementResult


class Severity(Measurement):
    """Gives :attr:`KneeRecord.severity` a column. It is the model's answer, and so has no version of its own."""

    info = SEVERITY

    @property
    def version(self) -> str:
        return self.info.version

    def __call__(self, knee: Finding, film: Radiograph) -> MeasurementResult:
        return severity_result(knee)
