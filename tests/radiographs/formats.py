"""Ways to save one 8-bit picture, by file name."""

import io

import imagecodecs
import itk
import nibabel
import numpy as np
import pydicom
from monai.transforms import LoadImage, SaveImage
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from tests.support import dicom, save

JPEG_XL = "1.2.840.10008.1.2.4.110"
UNKNOWN_TO_PYDICOM = [JPEG_XL]
_SHUFFLE = np.random.default_rng(0).permutation(256)
UNSCRAMBLE = np.argsort(_SHUFFLE) * 16
RAW = {"PresentationIntentType": "FOR PROCESSING", "PixelIntensityRelationship": "LIN"}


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


def compressed(syntax, change=deep, photometric="MONOCHROME2"):
    def write(pixels, path):
        dataset = dicom(change(pixels), photometric)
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


def encoded(syntax, encode, change=deep, photometric="MONOCHROME2", **tags):
    def write(pixels, path):
        stream = bytes(encode(stored := np.ascontiguousarray(change(pixels))))
        fragments = 1 if syntax == uid.RLELossless else 3
        dataset = dicom(stored, photometric, PixelData=encapsulate([stream], fragments), **tags)
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000 if syntax in UNKNOWN_TO_PYDICOM else syntax
        save(dataset, path)
        if syntax in UNKNOWN_TO_PYDICOM:
            header = pydicom.dcmread(path)
            header.file_meta.TransferSyntaxUID = syntax
            pydicom.dcmwrite(path, header, implicit_vr=False, little_endian=True, force_encoding=True)

    return write


def in_syntax(syntax):
    def write(pixels, path):
        stored = deep(pixels)
        dataset = dicom(stored, PixelData=stored.astype("<u2" if syntax.is_little_endian else ">u2").tobytes())
        dataset.file_meta.TransferSyntaxUID = syntax
        save(dataset, path)

    return write


def signed(pixels):
    return deep(pixels).astype(np.int16) - 2048


def lossless_jpeg(pixels, predictor=1):
    return imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=predictor, bitspersample=16)


def item(**tags):
    it = Dataset()
    it.update(tags)
    return [it]


def lookup_table(values, first=0, vr="OW"):
    (it,), values = item(), np.round(values).astype("<u2")
    it.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(values), first, 16])
    it.add_new("LUTData", vr, values.tobytes() if vr == "OW" else values.tolist())
    return [it]


def scrambled(pixels):
    """Stored values that only ``UNSCRAMBLE`` turns into the picture."""
    return _SHUFFLE[pixels].astype(np.uint16)


def logit(pixels):
    return (2000 + 300 * np.log((pixels + 3.0) / (258.0 - pixels))).astype(np.float32).round().astype(np.uint16)


def colour(pixels):
    return np.stack([pixels] * 3, -1)


def by_monai(mode):
    def write(pixels, path):
        Image.fromarray(pixels).convert(mode).save(source := path.with_name("source.png"))
        SaveImage(print_log=False, output_ext=path.suffix)(
            LoadImage(ensure_channel_first=True)(source), filename=path.with_suffix("")
        )
        source.unlink()

    return write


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
    "jpeg-ls.dcm": encoded(uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "jpeg-ls-signed.dcm": encoded(
        uid.JPEGLSLossless,
        lambda it: imagecodecs.jpegls_encode(it.view("u2") & 4095),
        signed,
        BitsStored=12,
        HighBit=11,
    ),
    "htj2k.dcm": encoded(uid.HTJ2KLossless, lambda it: imagecodecs.htj2k_encode(it, reversible=True)),
    "jpeg-2000-signed.dcm": encoded(
        uid.JPEG2000Lossless, lambda it: imagecodecs.jpeg2k_encode(it, 0, codecformat="j2k"), signed
    ),
    "jpeg-xl.dcm": encoded(JPEG_XL, lambda it: imagecodecs.jpegxl_encode(it, lossless=True, effort=1)),
    "jpeg-12-bit-lossy.dcm": encoded(
        uid.JPEGExtended12Bit, lambda it: imagecodecs.jpeg8_encode(it, 98, bitspersample=12)
    ),
    "big-endian.dcm": in_syntax(uid.ExplicitVRBigEndian),
    "deflated.dcm": in_syntax(uid.DeflatedExplicitVRLittleEndian),
    "high-bit.dcm": tagged(lambda it: deep(it) * 16 + 5, BitsStored=12, HighBit=15),
    "high-bit-signed.dcm": tagged(lambda it: signed(it) * 16, BitsStored=12, HighBit=15),
    "overlay-bits.dcm": tagged(lambda it: deep(it) + (it % 2).astype("u2") * 2**15, BitsStored=12, HighBit=11),
    "rgb.dcm": tagged(colour, "RGB"),
    "rgb-rle.dcm": compressed(uid.RLELossless, colour, "RGB"),
    "ybr.dcm": tagged(lambda it: np.stack([it, it * 0 + 128, it * 0 + 128], -1), "YBR_FULL"),
    "modality-lut.dcm": encoded(
        uid.JPEGLosslessSV1, lossless_jpeg, scrambled, ModalityLUTSequence=lookup_table(UNSCRAMBLE)
    ),
    "voi-lut.dcm": tagged(
        scrambled,
        "MONOCHROME1",
        RescaleSlope=1,
        RescaleIntercept=-100,
        VOILUTSequence=lookup_table(4080 - UNSCRAMBLE, -100, "US"),
    ),
    "sigmoid-rounded.dcm": tagged(logit, VOILUTFunction="SIGMOID", WindowCenter=2000, WindowWidth=1200),
    "linear-window.dcm": tagged(deep, WindowCenter=2000, WindowWidth=100),
    "for-processing-rounded.dcm": tagged(
        lambda it: (60000 * 20 ** (it / -255)).round().astype("u2"), "MONOCHROME1", **RAW
    ),
    "turned-by-tag.dcm": tagged(np.rot90, PatientOrientation=["F", "R"]),
    "upside-down-by-tag.dcm": tagged(lambda it: it[::-1, ::-1], PatientOrientation=["R", "H"]),
    "turned-by-cosines.dcm": tagged(lambda it: np.rot90(it, 3), ImageOrientationPatient=[0, 0, 1, 1, 0, 0]),
    "jpeg-2000.dcm": wrapped(uid.JPEG2000Lossless, "JPEG2000", no_jp2=True),
    "jpeg-lossy.dcm": wrapped(uid.JPEGBaseline8Bit, "JPEG", quality=98),
    "jpeg-process-14.dcm": encoded(uid.JPEGLossless, lambda it: lossless_jpeg(it, 6)),
    "monai.nii": by_monai("L"),
    "monai-colour.nii": by_monai("RGB"),
    "monai.nrrd": by_monai("L"),
    "itk.nii.gz": with_itk,
    "itk.nrrd": with_itk,
    "itk.mha": with_itk,
    "ras.nii": lambda pixels, path: nibabel.save(nibabel.Nifti1Image(pixels[::-1, ::-1].T[..., None], np.eye(4)), path),
}
