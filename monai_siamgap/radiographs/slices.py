"""One slice of NIfTI (nibabel), NRRD or MHA (ITK), oriented as ITK's viewers show it."""

import re
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.radiographs.damage import DAMAGED, decoding
from monai_siamgap.radiographs.radiograph import Radiograph, check_size, to_grey
from monai_siamgap.radiographs.spacing import Spacing

NIFTI_SUFFIXES = (".nii", ".nii.gz")
ITK_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
_ODD_DIMENSIONS = re.compile(rb"(?m)^\s*NDims\s*[=:](?![\s=:]*[1-9]\s)")  # on these, ITK crashes the process


def read_nifti(path: Path) -> Radiograph:
    """Read a NIfTI file of one slice."""
    import nibabel  # only this format should pay for it

    with decoding():
        image = nibabel.load(path)
        assert isinstance(image, nibabel.Nifti1Image)
        shape = image.shape[:3] if image.shape[2:] in ((1, 3), (1, 4)) else image.shape  # MONAI puts colours last
        check_size(sorted(shape, reverse=True))
        voxels = np.asarray(image.dataobj)
        if voxels.dtype.names:
            voxels = structured_to_unstructured(voxels)
        if image.header["sform_code"] or image.header["qform_code"]:
            steps = np.diag([-1, -1, 1]) @ image.affine[:3, :3]  # NIfTI's axes point right, anterior and superior
        else:
            steps = np.diag(image.header["pixdim"][1:4])
        unit = image.header.get_xyzt_units()[0]
    return _orient(voxels, shape, steps * {"meter": 1e3, "micron": 1e-3}.get(unit, 1))


def read_itk(path: Path) -> Radiograph:
    """Read an NRRD or MetaImage file of one slice."""
    import itk  # takes seconds, which only these formats should pay

    with path.open("rb") as stream:
        if _ODD_DIMENSIONS.search(stream.read(4096)):
            raise Refusal(ReasonCode.DAMAGED, DAMAGED)
    header = (itk.NrrdImageIO if path.suffix.lower() in (".nrrd", ".nhdr") else itk.MetaImageIO).New()
    header.SetFileName(str(path))
    with decoding():
        header.ReadImageInformation()
        shape = tuple(header.GetDimensions(axis) for axis in range(header.GetNumberOfDimensions()))
        check_size(sorted(shape, reverse=True))
        image = itk.imread(str(path), imageio=header)
        voxels = itk.array_from_image(image)
    voxels = voxels.transpose(*reversed(range(len(shape))), *range(len(shape), voxels.ndim))
    steps = np.eye(max(len(shape), 3))
    steps[: len(shape), : len(shape)] = itk.array_from_matrix(image.GetDirection()) * np.array(image.GetSpacing())
    return _orient(voxels, shape, steps[:3])


def _orient(voxels: np.ndarray, shape: tuple[int, ...], steps: np.ndarray) -> Radiograph:
    """Turn voxels so that rows run downward.

    Args:
        voxels: indexed by the file's axes, then by colour.
        shape: the lengths of the file's axes, all but two of them 1.
        steps: a column for each axis: one voxel's step toward the patient's left, posterior and superior.
    """
    if not voxels.size or voxels.ndim > len(shape) + 1:
        raise Refusal(ReasonCode.DAMAGED, DAMAGED)
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    pixels = to_grey(voxels.reshape(*(shape[axis] for axis in axes), *voxels.shape[len(shape) :]))
    # Viewers show left before posterior before inferior: the first of these runs rightward, the other downward.
    steps = np.diag([1, 1, -1]) @ steps[:, axes]
    directions = np.abs(steps).argmax(0)
    backward = tuple(axis for axis in (0, 1) if steps[directions[axis], axis] < 0)
    # MONAI calls a picture's rightward and downward axes right and anterior. A real slice has three axes.
    is_picture = directions.tolist() == [0, 1] and len(backward) == 2 and voxels.ndim != 3
    pixels = pixels if is_picture else np.flip(pixels, backward)
    spacing = np.linalg.norm(steps, axis=0)
    if directions[0] <= directions[1]:
        pixels, spacing = pixels.T, spacing[::-1]
    aspect = float(spacing[0] / spacing[1]) if spacing.all() else 1.0
    has_spacing = bool(spacing.all() and (spacing != 1).any())
    size = Spacing.stated(float(spacing[1]), "header") if has_spacing else ()
    return Radiograph(pixels.copy(), aspect, has_spacing=has_spacing, spacings=size)
