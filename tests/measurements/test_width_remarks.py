import numpy as np
import pytest

from monai_siamgap.measurements.joint_space import REMARKS
from tests.inference.support import planted_reading, with_planted_outlines
from tests.support import dicom

AT_DETECTOR = {"ImagerPixelSpacing": [0.4, 0.4]}
MAGNIFIED = AT_DETECTOR | {"EstimatedRadiographicMagnificationFactor": 1.25}
CALIBRATED = {"PixelSpacing": [0.36, 0.36], "PixelSpacingCalibrationType": "GEOMETRY"}


def field(*mm):
    return {"FieldOfViewDimensions": list(mm)}


@pytest.mark.parametrize(
    ("tags", "source", "mm"),
    [
        (AT_DETECTOR, "ImagerPixelSpacing", 0.4),
        ({"NominalScannedPixelSpacing": [0.4, 0.4]}, "NominalScannedPixelSpacing", 0.4),
        (AT_DETECTOR | {"PixelSpacing": [0.4, 0.4]}, "PixelSpacing", 0.4),
        (AT_DETECTOR | {"PixelSpacing": [0.5, 0.5]}, "PixelSpacing", 0.5),
        (AT_DETECTOR | {"PixelSpacing": [0.36, 0.36]}, "calibrated PixelSpacing", 0.36),
        ({"PixelSpacing": [0.4, 0.4], "PixelSpacingCalibrationType": "FIDUCIAL"}, "calibrated PixelSpacing", 0.4),
        ({"PixelSpacing": [0.04, 0.04]}, "", 0),
        ({}, "", 0),
        (MAGNIFIED, "corrected ImagerPixelSpacing", 0.32),
        (
            {"ImagerPixelSpacing": [0.8, 0.8], "EstimatedRadiographicMagnificationFactor": 2},
            "corrected ImagerPixelSpacing",
            0.4,
        ),
        (MAGNIFIED | {"PixelSpacing": [0.4, 0.4]}, "corrected ImagerPixelSpacing", 0.32),
        (MAGNIFIED | CALIBRATED | {"PixelSpacing": [0.4, 0.4]}, "corrected ImagerPixelSpacing", 0.32),
        (MAGNIFIED | {"PixelSpacing": [0.32, 0.32]}, "calibrated PixelSpacing", 0.32),
        *(
            (MAGNIFIED | {"EstimatedRadiographicMagnificationFactor": it}, "ImagerPixelSpacing", 0.4)
            for it in (0, 1, 110)
        ),
        *((AT_DETECTOR | {"PixelSpacing": it}, "ImagerPixelSpacing", 0.4) for it in ([0.04] * 2, [2, 2], [0.1, 9])),
        (AT_DETECTOR | field(120, 120), "ImagerPixelSpacing", 0.4),
        (AT_DETECTOR | {"PixelSpacing": [0.8, 0.4]} | field(120, 120), "ImagerPixelSpacing", 0.4),
        (AT_DETECTOR | field(120), "ImagerPixelSpacing", 0.4),
        (AT_DETECTOR | field(0, 0), "ImagerPixelSpacing", 0.4),
        (MAGNIFIED | field(120, 120), "corrected ImagerPixelSpacing", 0.32),
        (AT_DETECTOR | field(110, 110), "", 0),
        (AT_DETECTOR | field(120, 140), "", 0),
        (AT_DETECTOR | {"PixelSpacing": [0.36, 0.36]} | field(108, 108), "PixelSpacing", 0.36),
        (AT_DETECTOR | CALIBRATED | field(120, 120), "calibrated PixelSpacing", 0.36),
        (AT_DETECTOR | CALIBRATED | field(140, 140), "", 0),
        (CALIBRATED | field(120, 120), "calibrated PixelSpacing", 0.36),
        (CALIBRATED | field(90, 90), "", 0),
    ],
)
def test_the_remark_names_the_source_of_the_millimetres(tmp_path, tags, source, mm):
    (knee,) = planted_reading(dicom(np.eye(299, dtype=np.uint8), **tags), tmp_path).findings
    found = knee.measurements["joint_space"]
    assert (found.values.get("spacing_source", ""), found.remark) == (source, REMARKS[source or "no_spacing"])
    assert found.values.get("jsw_medial_mm", 0) == pytest.approx(16 * mm)


def test_the_remark_says_why_there_are_no_widths(grader, crops, tmp_path, monkeypatch):
    (knee,) = planted_reading(dicom(np.eye(299, dtype=np.uint8), **AT_DETECTOR), tmp_path, fibula="").findings
    assert knee.measurements["joint_space"].remark == REMARKS["no_fibula"]
    (knee,) = with_planted_outlines(grader, monkeypatch, doubt=np.inf)(crops[0])
    assert knee.measurements["joint_space"].remark == REMARKS["no_outline"]
