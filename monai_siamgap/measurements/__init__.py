"""What is measured on a graded knee. Each measurement is one line under ``measurements`` in ``inference.yaml``."""

from monai_siamgap.measurements.base import Measurement
from monai_siamgap.measurements.joint_space import JointSpaceWidth
from monai_siamgap.records.measurements import Alike, Code, Column, MeasurementInfo, MeasurementResult, Shape

__all__ = ["Alike", "Code", "Column", "JointSpaceWidth", "Measurement", "MeasurementInfo", "MeasurementResult", "Shape"]
