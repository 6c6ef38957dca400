"""A PACS forwards all sorts of things. Which of them are kept?"""

import re

from pydicom import Dataset
from pydicom.uid import UID

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.errors import ReasonCode
from monai_siamgap.radiographs.dicom import PRODUCT
from monai_siamgap.radiographs.tags import silence_pydicom, text

_OTHER_X_RAYS = {"XR", "DR", "RF", "XA", "DF"}  # they have no grade, but a knee film may be labelled so
_OWN_SERIES = re.compile(r"KL \w+ \(RESEARCH USE ONLY\)")


def may_be_a_knee_film(result: FilmResult) -> bool:
    """Whether a file gets a row. One whose tags say nothing may show a knee that the locator missed."""
    if result.header is None:
        return True
    return not _is_foreign(result, result.header) and (result.shows_a_knee or result.tags.body_part != "other")


def _is_foreign(result: FilmResult, header: Dataset) -> bool:
    """Whether a DICOM object is no radiograph: another modality's, a document, or a result of this package."""
    code = result.findings[0].reason_code
    if code == ReasonCode.MODALITY:
        return text(header, "Modality") not in _OTHER_X_RAYS
    # An anonymiser on the way back may have taken the model's name from a result.
    is_own = text(header, "Manufacturer") == PRODUCT.upper() or _OWN_SERIES.match(text(header, "SeriesDescription"))
    with silence_pydicom():
        kind = UID(text(header, "SOPClassUID")).name
    is_document = "Rows" not in header and "Storage" in kind and "Image Storage" not in kind
    return bool(code == ReasonCode.OWN_RESULT or is_own or is_document)
