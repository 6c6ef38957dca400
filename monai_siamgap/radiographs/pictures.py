"""PNG, JPEG, TIFF, WebP and BMP, through Pillow."""

from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from monai_siamgap.errors import Refusal
from monai_siamgap.radiographs.radiograph import TOO_LARGE, Radiograph, check_size, to_grey


def read_picture(stream: BinaryIO) -> Radiograph:
    """Read a picture at its full depth, turned as its EXIF tag says.

    It takes a stream because Pillow maps a TIFF that it opens by name, and then garbles a turned one.
    """
    try:
        opened = Image.open(stream, formats=("PNG", "JPEG", "TIFF", "WEBP", "BMP"))
    except UnidentifiedImageError as error:
        raise Refusal("not a readable image; give DICOM, PNG, JPEG, TIFF, WebP, NIfTI, NRRD or MHA") from error
    except Image.DecompressionBombError as error:
        raise Refusal(TOO_LARGE) from error
    with opened:
        # A camera's JPEG counts its preview as a second frame.
        check_size((opened.height, opened.width, 1 if opened.format == "MPO" else getattr(opened, "n_frames", 1)))
        ImageOps.exif_transpose(opened, in_place=True)
        plain = opened.mode in ("L", "LA", "RGB", "RGBA", "F") or opened.mode.startswith("I")
        return Radiograph(to_grey(np.asarray(opened if plain else opened.convert("RGBA"))))
