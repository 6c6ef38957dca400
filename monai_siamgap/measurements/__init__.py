"""What is measured on a graded knee. Each measurement is one line under ``measurements`` in ``inference.yaml``."""

from monai_siamgap.measurements.base import Measurement
from monai_siamgap.measurements.convergence import ConvergenceAngle
from monai_siamgap.measurements.fixed_width import FixedWidth
from monai_siamgap.measurements.joint_space import JointSpaceWidth
from monai_siamgap.measurements.learnt import LearntFinding
from monai_siamgap.measurements.rim_distance import RimDistance
from monai_siamgap.measurements.severity import Severity
from monai_siamgap.records.measurements import Alike, Code, Column, MeasurementInfo, MeasurementResult, Shape

__all__ = [
    "Alike",
    "Code",
    "Column",
    "ConvergenceAngle",
    "FixedWidth",
    "JointSpaceWidth",
    "LearntFinding",
    "Measurement",
    "MeasurementInfo",
    "MeasurementResult",
    "RimDistance",
    "Severity",
    "Shape",
]
