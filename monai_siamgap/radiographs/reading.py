"""One reader for every format, so that a file gives the same pixels in training and in grading, on any machine."""

from os import PathLike
from pathlib import Path

from monai_siamgap.errors import ReasonCode, Refusal, UserError
from monai_siamgap.radiographs.bitmaps import read_picture
from monai_siamgap.radiographs.damage import BoundedFile
from monai_siamgap.radiographs.dicom import read_dicom
from monai_siamgap.radiographs.radiograph import Radiograph
from monai_siamgap.radiographs.slices import ITK_SUFFIXES, NIFTI_SUFFIXES, read_itk, read_nifti
from monai_siamgap.radiographs.tags import is_dicom, silence_pydicom

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".dcm", *NIFTI_SUFFIXES, *ITK_SUFFIXES)
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


def is_image(path: Path) -> bool:
    """Whether a file claims to be an image, by its name or by DICOM's mark."""
    return path.name.lower().endswith(IMAGE_SUFFIXES) or is_dicom(path)


def read_radiograph(file: str | PathLike[str], threads: int = 1) -> Radiograph:
    """Read DICOM, PNG, JPEG, TIFF, WebP, BMP, or one slice of NIfTI, NRRD or MHA. Some codecs can use ``threads``.

    Raises:
        Refusal: if the file is broken, too large, too small, or by its tags no frontal radiograph. Any other error,
            such as a disk's, says nothing about the file.
    """
    try:
        with silence_pydicom():
            return _read(Path(file), threads)
    except PermissionError as error:
        raise Refusal(ReasonCode.UNREADABLE, "no permission to read the file; ask its owner for it") from error


def read_named(file: str | PathLike[str]) -> Radiograph:
    """:func:`read_radiograph` for a file that cannot be done without.

    Raises:
        UserError: with the file's name, and why it was refused.
    """
    try:
        return read_radiograph(file)
    except Refusal as refusal:
        raise UserError(f"{file}: {refusal}") from refusal


def _read(path: Path, threads: int) -> Radiograph:
    if not path.is_file():
        raise Refusal(ReasonCode.UNREADABLE, "the file does not exist, or is no regular file; check its path")
    if not path.stat().st_size:
        raise Refusal(ReasonCode.EMPTY, "the file is empty; copy or export it again")
    with BoundedFile(path) as stream:
        start = stream.read(512)  # first, since ITK would not tell a disk's error from a damaged file
        if path.name.lower().endswith(NIFTI_SUFFIXES):
            return read_nifti(path)
        if path.name.lower().endswith(ITK_SUFFIXES):
            return read_itk(path)
        if is_dicom(path):
            return read_dicom(path, threads)
        _refuse_containers(start, path.suffix.lower())
        return read_picture(stream)


def _refuse_containers(start: bytes, suffix: str) -> None:
    """Refuse files that may hold radiographs, and say how to get them out."""
    if start.startswith(b"%PDF") or suffix in (".doc", ".docx", ".ppt", ".pptx", ".odt"):
        raise Refusal(ReasonCode.UNSUPPORTED, "this is a document; export its radiographs as DICOM or PNG")
    if start.startswith(_ARCHIVES) or start[257:262] == b"ustar" or suffix == ".iso":
        raise Refusal(ReasonCode.ARCHIVE, "this is an archive; unpack it, and give its folder")
