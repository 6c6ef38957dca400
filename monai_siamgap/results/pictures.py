"""Pictures in which only the joint is sharp, since names are often burnt into a film's margins."""

import io
from collections.abc import Iterable
from pathlib import Path

from PIL import Image, ImageFilter

from monai_siamgap.files import atomic
from monai_siamgap.records.boxes import CROP_SIZE, PATCH_ROWS, Box

_CELLS = 7  # along a picture's longer side; a letter needs about five each way to be read
_SILHOUETTE_CELLS = 20


def joint_band(knee: Box) -> Box:
    """The part of a knee's box that the patch pair spans."""
    return knee.part(0, PATCH_ROWS.start / CROP_SIZE, 1, PATCH_ROWS.stop / CROP_SIZE)


def blur_outside_joint(picture: Image.Image, knees: Iterable[Box]) -> Image.Image:
    """Keep the joints' bands, and average the rest over a few cells: unlike a plain blur, that cannot be undone."""
    cell = max(picture.size) / _CELLS
    coarse = _shrunk(picture, _CELLS)
    blurred = coarse.resize(picture.size, Image.Resampling.BICUBIC).filter(ImageFilter.GaussianBlur(cell / 8))
    for knee in knees:
        x0, y0, x1, y1 = map(round, joint_band(knee).within(Box(0, 0, *picture.size)))
        blurred.paste(picture.crop((x0, y0, x1, y1)), (x0, y0))
    return blurred


def blur_crop(crop: Image.Image) -> Image.Image:
    """:func:`blur_outside_joint` for a picture that is one knee's box."""
    return blur_outside_joint(crop, [Box(0, 0, *crop.size)])


def silhouette(picture: Image.Image) -> Image.Image:
    """A film in which no knee was found, as shapes alone: enough to tell a leg from a chest.

    A median wipes out the strokes of letters, even large ones, and what is left is averaged over cells.
    """
    small = _shrunk(picture, 96).filter(ImageFilter.MedianFilter(9))
    return _shrunk(small, _SILHOUETTE_CELLS).resize(picture.size, Image.Resampling.BICUBIC)


def _shrunk(picture: Image.Image, cells: int) -> Image.Image:
    size = [max(round(length * cells / max(picture.size)), 1) for length in picture.size]
    return picture.resize(size, Image.Resampling.BOX)


def save_jpeg(picture: Image.Image, path: Path, quality: int) -> None:
    """Write a picture whole or not at all. Given a file, Pillow does not notice that a full disk has cut it short."""
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=quality)
    with atomic(path, sync=False) as partial:
        partial.write_bytes(encoded.getvalue())
