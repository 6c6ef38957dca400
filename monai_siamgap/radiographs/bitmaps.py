"""PNG, JPEG, TIFF, WebP and BMP, through Pillow."""

import re
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, JpegImagePlugin, TiffImagePlugin, UnidentifiedImageError

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.radiographs.damage import DAMAGED, decoding
from monai_siamgap.radiographs.radiograph import TOO_LARGE, Radiograph, check_size, to_grey

_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|RIFF.{4}WEBP|BM.{4}\0{4}|.{4}jP  |\xff\x4f\xff\x51", re.S
)
_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"RIFF")


def read_picture(stream: BinaryIO) -> Radiograph:
    """Read a picture at its full depth, turned as its EXIF tag says.

    It takes a stream because Pillow maps a TIFF that it opens by name, and then garbles a turned one.
    """
    with decoding(), _open(stream) as opened:
        # A camera's JPEG counts its preview as a second frame.
        check_size((opened.height, opened.width, 1 if opened.format == "MPO" else getattr(opened, "n_frames", 1)))
        if opened.mode.startswith("RGB") and ";16" in str(opened.tile):
            return Radiograph(_deep_colour(opened, stream))
        ImageOps.exif_transpose(opened, in_place=True)
        plain = opened.mode in ("L", "LA", "RGB", "RGBA", "F") or opened.mode.startswith("I")
        pixels = np.asarray(opened if plain else opened.convert("RGBA"))
    return Radiograph(to_grey(pixels))


def _open(stream: BinaryIO) -> ImageFile.ImageFile:
    try:
        return Image.open(stream, formats=("PNG", "JPEG", "TIFF", "WEBP", "BMP", "JPEG2000"))
    except UnidentifiedImageError as error:
        if _is_damaged(stream):
            raise Refusal(ReasonCode.DAMAGED, DAMAGED) from error
        raise Refusal(
            ReasonCode.UNSUPPORTED, "not a readable image; give DICOM, PNG, JPEG, TIFF, WebP, NIfTI, NRRD or MHA"
        ) from error
    except Image.DecompressionBombError as error:
        raise Refusal(ReasonCode.TOO_LARGE, TOO_LARGE) from error


def _is_damaged(stream: BinaryIO) -> bool:
    """Whether a file that Pillow cannot open starts as a picture, and is not of a rare kind like 12-bit JPEG."""
    for plugin in (JpegImagePlugin.JpegImageFile, TiffImagePlugin.TiffImageFile):
        stream.seek(0)
        try:
            plugin(stream)
        except SyntaxError as error:
            if str(error).startswith(("cannot handle", "unknown pixel mode")):
                return False
    stream.seek(0)
    if len(start := stream.read(16)) < 16:
        return any(start[: len(it)] == it[: len(start)] for it in _STARTS)
    return bool(_SIGNATURE.match(start))


def _deep_colour(opened: Image.Image, stream: BinaryIO) -> np.ndarray:
    """Pillow keeps only the top 8 bits of 16-bit colour, which leaves 16 grey levels of a 12-bit film."""
    turn = opened.getexif().get(ExifTags.Base.Orientation, 1)
    stream.seek(0)
    pixels = (imagecodecs.png_decode if opened.format == "PNG" else imagecodecs.tiff_decode)(stream.read())
    grey = Image.fromarray(to_grey(np.moveaxis(pixels, 0, -1) if len(pixels) <= 4 else pixels))
    grey.getexif()[ExifTags.Base.Orientation] = turn
    return np.array(ImageOps.exif_transpose(grey))
