"""Ways to save one 8-bit picture, by file name."""

import io

import itk
import nibabel
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from tests.support import dicom, save


def deep(pixels):
    return pixels.astype(np.uint16) * 16


def pillow(convert=Image.fromarray, **options):
    return lambda pixels, path: convert(pixels).save(path, **options)


def in_mode(mode):
    return pillow(lambda pixels: Image.fromarray(pixels).convert(mode))


def turned(pixels, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(path, exif=exif)


def compressed(syntax):
    def write(pixels, path):
        dataset = dicom(deep(pixels))
        dataset.compress(syntax)
        save(dataset, path)

    return write


def wrapped(syntax, kind, **options):
    def write(pixels, path):
        Image.fromarray(pixels).save(stream := io.BytesIO(), kind, **options)
        dataset = dicom(pixels, PixelData=encapsulate([stream.getvalue()]))
        dataset.file_meta.TransferSyntaxUID = syntax
        save(dataset, path)

    return write


def lossless_jpeg(pixels, path):
    writer = itk.GDCMImageIO.New()
    writer.SetCompressor("JPEG")
    itk.imwrite(itk.image_from_array(deep(pixels)), str(path), compression=True, imageio=writer)


def without_preamble(pixels, path):
    Dataset(dict(dicom(deep(pixels)).items())).save_as(path, implicit_vr=True, little_endian=True)


def with_itk(pixels, path):
    itk.imwrite(itk.image_from_array(deep(pixels)), str(path))


def deep_colour(pixels, path):
    itk.imwrite(itk.image_from_array(np.stack([deep(pixels)] * 3, -1), is_vector=True), str(path))


def tagged(change, photometric="MONOCHROME2", **tags):
    return lambda pixels, path: save(dicom(change(pixels), photometric, **tags), path)


FORMATS = {
    "plain.png": pillow(),
    "deep.png": pillow(lambda pixels: Image.fromarray(deep(pixels))),
    "deep.tif": pillow(lambda pixels: Image.fromarray(deep(pixels))),
    "deep-rgb.png": deep_colour,
    "deep-rgb.tif": deep_colour,
    "rgb.tif": in_mode("RGB"),
    "alpha.png": in_mode("RGBA"),
    "palette.png": in_mode("P"),
    "plain.webp": pillow(lossless=True),
    "lossy.jpg": pillow(quality=98),
    "turned.png": turned,
    "turned.tif": turned,
    "no-extension": tagged(deep),
    "no-preamble": without_preamble,
    "monochrome1.dcm": tagged(lambda it: 4095 - deep(it), "MONOCHROME1", Modality="CR"),
    "monochrome1-inverse.dcm": tagged(lambda it: 4095 - deep(it), "MONOCHROME1", PresentationLUTShape="INVERSE"),
    "inverse.dcm": tagged(lambda it: 4095 - deep(it), PresentationLUTShape="INVERSE"),
    "signed.dcm": tagged(lambda it: 2000 - deep(it).astype(np.int16), RescaleSlope=-2, RescaleIntercept=50),
    "rle.dcm": compressed(uid.RLELossless),
    "jpeg-ls.dcm": compressed(uid.JPEGLSLossless),
    "jpeg-2000.dcm": wrapped(uid.JPEG2000Lossless, "JPEG2000", no_jp2=True),
    "jpeg-lossy.dcm": wrapped(uid.JPEGBaseline8Bit, "JPEG", quality=98),
    "jpeg-process-14.dcm": lossless_jpeg,
    "itk.nii.gz": with_itk,
    "itk.nrrd": with_itk,
    "itk.mha": with_itk,
    "ras.nii": lambda pixels, path: nibabel.save(nibabel.Nifti1Image(pixels[::-1, ::-1].T[..., None], np.eye(4)), path),
}
