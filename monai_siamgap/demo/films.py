"""A made-up study: DICOM films of averaged knees at two visits, and a table of their grades."""

import csv
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import (
    PYDICOM_IMPLEMENTATION_UID,
    ComputedRadiographyImageStorage,
    ExplicitVRLittleEndian,
    generate_uid,
)

from monai_siamgap.demo.legs import one_leg, two_legs
from monai_siamgap.demo.mean_knees import mean_knee

_DATES = ("20200302", "20240304")
_GRADES = {  # of each knee, at each date
    "DEMO-1": {"R": (0, 0), "L": (1, 2)},
    "DEMO-2": {"R": (2, 3), "L": (3, 4)},
    "DEMO-3": {"L": (0, 1)},
}
_PIXEL_MM = 0.32  # gives the tibial plateau a usual width
_THIGH_ROWS = 300
_EMPTY_TAGS = (  # the standard requires them, though without a value
    *("PatientBirthDate", "PatientSex", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
    *("SeriesNumber", "InstanceNumber", "Manufacturer", "PatientOrientation"),
)


def write_films(folder: Path, labels: Path) -> None:
    """Write the films into a new folder, and their label table. The last film shows only a thigh."""
    folder.mkdir(parents=True)
    rows = []
    for patient, knees in _GRADES.items():
        for visit, date in enumerate(_DATES):
            crops = [mean_knee(grades[visit], visit, side) for side, grades in knees.items()]
            _save(two_legs(*crops) if len(crops) == 2 else one_leg(*crops), "".join(knees), patient, date, folder)
            rows += [(patient, side, date, grades[visit]) for side, grades in knees.items()]
    _save(one_leg(mean_knee(0))[:_THIGH_ROWS], "L", "DEMO-4", _DATES[0], folder)
    with labels.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("patient", "side", "date", "grade"), *rows])


def _save(pixels: np.ndarray, sides: str, patient: str, date: str, folder: Path) -> None:
    film = Dataset()
    for tag in _EMPTY_TAGS:
        setattr(film, tag, None)
    film.SOPClassUID, film.Modality = ComputedRadiographyImageStorage, "CR"
    film.StudyInstanceUID, film.SeriesInstanceUID, film.SOPInstanceUID = (generate_uid() for _ in range(3))
    film.PatientID, film.PatientName, film.StudyDate = patient, f"Made-up^{patient}", date
    film.ImageType, film.ImageComments = ["DERIVED", "SECONDARY"], "Made of averaged knees. It shows no person."
    film.BodyPartExamined, film.ViewPosition, film.Laterality = "KNEE", "AP", sides if len(sides) == 1 else None
    film.Rows, film.Columns = pixels.shape
    film.PixelSpacing = [_PIXEL_MM, _PIXEL_MM]
    film.SamplesPerPixel, film.PhotometricInterpretation = 1, "MONOCHROME2"
    film.BitsAllocated, film.BitsStored, film.HighBit, film.PixelRepresentation = 8, 8, 7, 0
    film.PixelData = pixels.tobytes()
    film.preamble, film.file_meta = bytes(128), _file_meta(film)
    film.save_as(folder / f"{patient}_{date}.dcm")


def _file_meta(film: Dataset) -> FileMetaDataset:
    """Spelled out, since pydicom 2 and 3 have no common option that fills it in."""
    meta = FileMetaDataset()
    meta.FileMetaInformationGroupLength, meta.FileMetaInformationVersion = 0, b"\0\1"  # saving sets the length
    meta.MediaStorageSOPClassUID, meta.MediaStorageSOPInstanceUID = film.SOPClassUID, film.SOPInstanceUID
    meta.TransferSyntaxUID, meta.ImplementationClassUID = ExplicitVRLittleEndian, PYDICOM_IMPLEMENTATION_UID
    return meta
