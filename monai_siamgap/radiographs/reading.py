"""One reader for every format, so that a file gives the same pixels in training and in grading, on any machine."""

from os import PathLike
from pathlib import Path

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.radiographs.dicom import discreetly, is_dicom, read_dicom
from monai_siamgap.radiographs.pictures import read_picture
from monai_siamgap.radiographs.radiograph import Radiograph
from monai_siamgap.radiographs.slices import ITK_SUFFIXES, NIFTI_SUFFIXES, read_itk, read_nifti

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".dcm", *NIFTI_SUFFIXES, *ITK_SUFFIXES)


def is_image(path: Path) -> bool:
    """Whether a file claims to be an image, by its name or by DICOM's mark."""
    return path.name.lower().endswith(IMAGE_SUFFIXES) or is_dicom(path)


def read_radiograph(file: str | PathLike[str]) -> Radiograph:
    """Read DICOM, PNG, JPEG, TIFF, WebP, BMP, or one slice of NIfTI, NRRD or MHA.

    Raises:
        Refusal: if the file is broken, too large, too small, or by its tags no frontal radiograph.
    """
    path = Path(file)
    try:
        with discreetly():
            return _read(path)
    except Refusal:
        raise
    except PermissionError as error:
        raise Refusal(ReasonCode.UNREADABLE, "no permission to read the file") from error
    except Exception as error:  # each decoder has errors of its own for a damaged file
        raise Refusal(ReasonCode.DAMAGED, "the file is damaged or cut short; copy or export it again") from error


def _read(path: Path) -> Radiograph:
    if not path.is_file():
        raise Refusal(ReasonCode.UNREADABLE, "the file does not exist, or is not a regular file")
    if not path.stat().st_size:
        raise Refusal(ReasonCode.EMPTY, "the file is empty; copy or export it again")
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        return read_nifti(path)
    if path.name.lower().endswith(ITK_SUFFIXES):
        return read_itk(path)
    if is_dicom(path):
        return read_dicom(path)
    with path.open("rb") as stream:
        return read_picture(stream)
