"""A PACS forwards all sorts of things. Which of them get a row, and which a report?"""

import hashlib
import re

from pydicom import Dataset
from pydicom.uid import UID

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.errors import ReasonCode
from monai_siamgap.radiographs.dicom import PRODUCT
from monai_siamgap.radiographs.tags import silence_pydicom, text

_OTHER_X_RAYS = {"XR", "DR", "RF", "XA", "DF"}  # they have no grade, but a knee film may be labelled so
_OWN_SERIES = re.compile(r"KL \w+ \(RESEARCH USE ONLY\)")
_IDENTITY = ("PatientID", "StudyInstanceUID", "SOPInstanceUID")


def is_foreign(result: FilmResult, header: Dataset) -> bool:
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


def may_be_a_knee(result: FilmResult) -> bool:
    """Whether a refused film is owed a report: unless no knee was seen on it, and its tags name another body part."""
    return any(finding.box for finding in result.findings) or result.tags.body_part != "other"


def image_of(result: FilmResult) -> str:
    """What a DICOM film shares with its copies in other lossless encodings. Empty for any other file.

    The UID is not enough, since careless anonymisers give many films the same.
    """
    if not (result.film and text(result.film.header, "SOPInstanceUID")):
        return ""
    facts = [text(result.film.header, tag) for tag in _IDENTITY] + [finding.side for finding in result.findings]
    digest = hashlib.sha256(ascii(facts).encode())
    digest.update(result.film.pixels.ravel().data)
    return digest.hexdigest()[:32]
