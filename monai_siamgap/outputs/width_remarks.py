"""What stands beside a knee's joint space widths in every output: where the millimetres come from, or why not."""

from collections.abc import Mapping
from typing import Any

from monai_siamgap.inference.finding import FilmResult
from monai_siamgap.radiographs.tags import numbers, text

_CALIBRATED = "calibrated PixelSpacing"
_MAGNIFIED = "Magnification is not corrected unless the file did so."
_AT_DETECTOR = "Magnification is not corrected."

REMARKS = {
    "PixelSpacing": f"Millimetres are by Pixel Spacing (0028,0030). {_MAGNIFIED}",
    _CALIBRATED: "Millimetres are by Pixel Spacing (0028,0030), which the file has corrected for magnification.",
    "ImagerPixelSpacing": f"Millimetres are by Imager Pixel Spacing (0018,1164). {_AT_DETECTOR}",
    "NominalScannedPixelSpacing": f"Millimetres are by Nominal Scanned Pixel Spacing (0018,2010). {_AT_DETECTOR}",
    "header": f"Millimetres are by the spacing in the file's header. {_MAGNIFIED}",
    "no_spacing": "There are no millimetres, since the file gives no pixel spacing that fits a knee.",
    "no_fibula": "The joint space has no widths, since the fibula is not clear enough to tell medial from lateral.",
    "no_outline": "The joint space has no widths, since its outline cannot be trusted. The grade stands.",
}
"""By a spacing's source, or by what a knee lacks."""


def spacing_source(reading: FilmResult) -> str:
    """What gave a film's millimetres; empty if no knee has any.

    A Pixel Spacing that is corrected for magnification (DICOM PS3.3, 10.7.1) is a source of its own, since its
    millimetres cannot be compared with those of one that is not.
    """
    source = max((it.measured.spacing_source for it in reading.findings if it.measured), default="")
    if source != "PixelSpacing" or reading.film is None:
        return source
    header = reading.film.header
    own = numbers(header, source)
    at_detector = numbers(header, "ImagerPixelSpacing") or numbers(header, "NominalScannedPixelSpacing")
    # A smaller pixel is one in the patient. A larger one is more likely that of a shrunken copy.
    is_smaller = len(at_detector) == 2 and 0.7 * at_detector[1] < own[1] < 0.99 * at_detector[1]
    is_stated = text(header, "PixelSpacingCalibrationType") in ("GEOMETRY", "FIDUCIAL")
    return _CALIBRATED if is_stated or is_smaller else source


def remark_key(row: Mapping[str, Any], is_outlined: bool, source: str) -> str:
    """Which of ``REMARKS`` holds for a graded row, on a film with a :func:`spacing_source`."""
    if not is_outlined:
        return "no_outline"
    if row["jsw_medial_pct"] is None:
        return "no_fibula"
    return "no_spacing" if row["jsw_medial_mm"] is None else source


def remarks(reading: FilmResult) -> list[str]:
    """The remark of each finding; empty for a refused one."""
    source = spacing_source(reading)
    return [
        "" if finding.reason else REMARKS[remark_key(row, finding.measured is not None, source)]
        for finding, row in zip(reading.findings, reading.rows(), strict=True)
    ]
