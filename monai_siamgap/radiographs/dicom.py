"""DICOM radiographs, through pydicom (2.4 or 3), and what their tags rule out."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import ImplicitVRLittleEndian, JPEGExtended12Bit, JPEGLossless, JPEGLosslessSV1

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.radiographs.radiograph import Radiograph, check_size, to_grey

try:
    from pydicom.pixels import apply_color_lut, apply_modality_lut
except ImportError:  # MONAI Label pins pydicom 2
    from pydicom.pixel_data_handlers import apply_color_lut, apply_modality_lut  # type: ignore[no-redef]

PRODUCT = "monai-siamgap"
"""The model name in the DICOM results that this package writes."""

# pydicom's plug-in for these is under the GPL.
_FOR_ITK = {JPEGExtended12Bit, JPEGLossless, JPEGLosslessSV1}
# Scanned films and converted pictures come as other (OT) or secondary capture (SC).
_RADIOGRAPHY = {"CR", "DX", "RG", "OT", "SC", ""}
_SIDE_VIEWS = {"LL", "RL", "LLD", "RLD", "LAT", "LATERAL", "ML", "LM"}
_SKYLINE_VIEWS = {"SKYLINE", "SUNRISE", "MERCHANT", "AXIAL", "TANGENTIAL", "TAN"}


@contextmanager
def discreetly() -> Iterator[None]:
    """Silence warnings and pydicom's log: both quote the tags that they dislike, and tags name patients."""
    log = logging.getLogger("pydicom")
    was_disabled, log.disabled = log.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.disabled = was_disabled


def is_dicom(path: Path) -> bool:
    """Whether a file has DICOM's mark or, as old archives write them, starts straight with the first tags."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def read_header(path: Path) -> Dataset:
    """The tags of a DICOM file, without its pixels."""
    return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def read_dicom(path: Path) -> Radiograph:
    """Read a radiograph with bone bright, as far as its tags say, and without any display window."""
    header = read_header(path)
    _check_tags(header)
    check_size((header.Rows, header.Columns, header.get("NumberOfFrames") or 1))
    syntax = header.file_meta.get("TransferSyntaxUID")
    pixels = _decode_with_itk(path, header) if syntax in _FOR_ITK else _decode(path)
    if header.get("PhotometricInterpretation") == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE":
        pixels *= -1  # once: where both tags are set, they describe the same inversion
    pixels -= pixels.min()
    height, width = pixel_spacing(header)
    return Radiograph(pixels, height / width, header)


def _check_tags(header: Dataset) -> None:
    if header.get("ManufacturerModelName") == PRODUCT:
        raise Refusal(
            ReasonCode.OWN_RESULT, "this is a result of monai-siamgap, not a radiograph; give the source image"
        )
    modality = str(header.get("Modality") or "").upper()
    if modality not in _RADIOGRAPHY:
        raise Refusal(
            ReasonCode.MODALITY, f"the DICOM modality is {modality[:16]}, not a radiograph; give a CR or DX image"
        )
    if not header.get("Rows"):
        raise Refusal(ReasonCode.DAMAGED, "the DICOM file holds no image, or is cut short")
    views = [header.get("ViewPosition"), *(code.get("CodeMeaning") for code in header.get("ViewCodeSequence") or ())]
    words = set(re.findall("[A-Z]+", " ".join(str(view).upper() for view in views if view)))
    if words & _SIDE_VIEWS:
        raise Refusal(ReasonCode.VIEW, "the DICOM tags say lateral view; give a frontal (AP or PA) film")
    if words & _SKYLINE_VIEWS:
        raise Refusal(ReasonCode.VIEW, "the DICOM tags say skyline view; give a frontal (AP or PA) film")


def _decode(path: Path) -> np.ndarray:
    dataset = pydicom.dcmread(path, force=True)
    dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return to_grey(apply_color_lut(dataset.pixel_array, dataset))
    if "ModalityLUTSequence" in dataset:
        return to_grey(apply_modality_lut(dataset.pixel_array, dataset))
    return to_grey(dataset.pixel_array) * float(dataset.get("RescaleSlope") or 1)  # an intercept changes nothing


def _decode_with_itk(path: Path, header: Dataset) -> np.ndarray:
    import itk  # takes seconds, which only these files should pay

    pixels = to_grey(itk.array_from_image(itk.imread(str(path), imageio=itk.GDCMImageIO.New())).squeeze())
    return -pixels if header.PhotometricInterpretation == "MONOCHROME1" else pixels  # undo ITK's own inversion


def pixel_spacing(header: Dataset) -> tuple[float, float]:
    """A pixel's height and width: in millimetres if the tags give them, and else 1 and 1."""
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "PixelAspectRatio"):
        if keyword in header and header[keyword].VM == 2 and all(header[keyword].value):
            height, width = header[keyword].value
            return abs(float(height)), abs(float(width))
    return 1.0, 1.0
