import numpy as np
import pytest

from monai_siamgap.measurements.joint_space import REMARKS
from tests.inference.support import planted_reading, with_planted_outlines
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
    (knee,) = planted_reading(dicom(np.eye(299, dtype=np.uint8), **tags), tmp_path).findings
    found = knee.measurements["joint_space"]
    assert (found.values.get("spacing_source", ""), found.remark) == (source, REMARKS[source or "no_spacing"])


def test_the_remark_says_why_there_are_no_widths(grader, crops, tmp_path, monkeypatch):
    (knee,) = planted_reading(dicom(np.eye(299, dtype=np.uint8), **AT_DETECTOR), tmp_path, fibula="").findings
    assert knee.measurements["joint_space"].remark == REMARKS["no_fibula"]
    (knee,) = with_planted_outlines(grader, monkeypatch, doubt=np.inf)(crops[0])
    assert knee.measurements["joint_space"].remark == REMARKS["no_outline"]
