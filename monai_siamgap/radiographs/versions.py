"""Knowing a DICOM film again: as a copy in another lossless encoding, or as a correction of its tags."""

import hashlib
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.datadict import keyword_for_tag

from monai_siamgap.radiographs.damage import BoundedFile, decoding
from monai_siamgap.radiographs.tags import text, values

_PATIENT_GROUPS = (0x0010, 0x0012)
_OTHERS = (
    *("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "StudyID", "StudyDate", "StudyTime"),
    *("AccessionNumber", "IssuerOfAccessionNumberSequence", "ReferringPhysicianName", "AdmissionID"),
    *("Modality", "ViewPosition", "ViewCodeSequence"),
)


def read_dataset(path: Path) -> Dataset:
    """A DICOM file with its pixel data, which is not decoded yet."""
    with BoundedFile(path) as stream, decoding():
        return pydicom.dcmread(stream, force=True)


def image_hash(header: Dataset, stored: np.ndarray | bytes) -> str:
    """Of a film's SOP Instance UID and its stored values; empty without a UID.

    The UID is not enough, since careless anonymisers give many films the same.
    """
    if not (uid := text(header, "SOPInstanceUID")):
        return ""
    digest = hashlib.sha256(ascii(uid).encode())
    digest.update(stored if isinstance(stored, bytes) else stored.astype(np.uint16, "C", copy=False).data)
    return digest.hexdigest()[:32]


def version_hash(header: Dataset, *facts: object) -> str:
    """Of the patient, the study, the view and further ``facts``. What archives change in passing is left out."""
    keywords = [keyword_for_tag(tag) for tag in header.keys() if tag.group in _PATIENT_GROUPS]  # noqa: SIM118
    said = {
        it: [str(value).strip(" \0^") for value in values(header, it)] for it in sorted({*keywords, *_OTHERS} - {""})
    }
    return hashlib.sha256(ascii([[it for it in said.items() if any(it[1])], facts]).encode()).hexdigest()[:16]
