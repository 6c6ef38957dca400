import numpy as np
import pytest
from monai_siamgap.outputs.width_remarks import remarks

from monai_siamgap.measurements.joint_space import REMARKS
from monai_siamgap.radiographs.tags import spacing_source
from tests.inference.support import planted_reading
from tests.support import dicom

AT_DETECTOR = {"ImagerPixelSpacing": [0.4, 0.4]}


@pytest.mark.parametrize(
    ("tags", "source"),
    [
        (AT_DETECTOR, "ImagerPixelSpacing"),
        ({"NominalScannedPixelSpacing": [0.4, 0.4]}, "NominalScannedPixelSpacing"),
        (AT_DETECTOR | {"PixelSpacing": [0.4, 0.4]}, "PixelSpacing"),
        (AT_DETECTOR | {"PixelSpacing": [0.5, 0.5]}, "PixelSpacing"),
        (AT_DETECTOR | {"PixelSpacing": [0.36, 0.36]}, "calibrated PixelSpacing"),
        ({"PixelSpacing": [0.4, 0.4], "PixelSpacingCalibrationType": "FIDUCIAL"}, "calibrated PixelSpacing"),
        ({"PixelSpacing": [0.04, 0.04]}, ""),
        ({}, ""),
    ],
)
def test_the_remark_names_the_source_of_the_millimetres(tmp_path, tags, source):
    reading = planted_reading(dicom(np.eye(299, dtype=np.uint8), **tags), tmp_path)
    assert (spacing_source(reading), remarks(reading)) == (source, [REMARKS[source or "no_spacing"]])


def test_the_remark_says_why_there_are_no_widths(tmp_path):
    reading = planted_reading(dicom(np.eye(299, dtype=np.uint8), **AT_DETECTOR), tmp_path, fibula="")
    assert remarks(reading) == [REMARKS["no_fibula"]]
    reading.findings[0].measured = None
    assert remarks(reading) == [REMARKS["no_outline"]]
