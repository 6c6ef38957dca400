"""A DICOM file to an upright radiograph."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.radiographs.decoding import stored_values
from monai_siamgap.radiographs.film_tags import FilmTags
from monai_siamgap.radiographs.greyscale import to_presentation
from monai_siamgap.radiographs.orientation import require_frontal
from monai_siamgap.radiographs.radiograph import Radiograph, check_size
from monai_siamgap.radiographs.shutters import hidden_pixels
from monai_siamgap.radiographs.spacing import pixel_size, spacings
from monai_siamgap.radiographs.tags import (
    number,
    numbers,
    read_header,
    silence_pydicom,
    text,
)
from monai_siamgap.radiographs.versions import image_hash, read_dataset
from monai_siamgap.records.boxes import Box

PRODUCT = "monai-siamgap"
"""The model name in the DICOM results that this package writes."""

# Scanned films and converted pictures come as other (OT) or secondary capture (SC).
_RADIOGRAPHY = {"CR", "DX", "RG", "OT", "SC", ""}
_CHILD = "the DICOM tags say that the patient is under 18, and KL grades apply to adults; correct them if that is wrong"


def read_dicom(path: Path, threads: int) -> Radiograph:
    """Read a radiograph upright and with bone bright, as far as its tags say. What they hide is black."""
    header = read_header(path)
    _check_tags(header)
    if (tags := FilmTags.of(header)).is_child:
        raise Refusal(ReasonCode.CHILD, _CHILD)
    dataset = read_dataset(path)
    stored = stored_values(dataset, threads)
    image = image_hash(header, stored)
    pixels, exposed = to_presentation(stored, dataset), None
    if (hidden := hidden_pixels(stored, dataset)) is not None:
        pixels[hidden] = pixels.min(where=~hidden, initial=np.inf)
        rows, columns = (np.flatnonzero(~hidden.all(axis)).tolist() for axis in (1, 0))
        exposed = Box(columns[0], rows[0], columns[-1] + 1, rows[-1] + 1)
    pixels -= pixels.min()
    size = pixel_size(header)
    shape = size or numbers(header, "PixelAspectRatio")
    aspect = shape[0] / shape[1] if len(shape) == 2 and min(shape) > 0 else 1.0
    has_spacing = aspect != 1 or bool(size)
    film = Radiograph(pixels, aspect, header, exposed, has_spacing, spacings=spacings(header), tags=tags, image=image)
    return film.turned(tags.orientation.turns_to_upright)


def by_detector_spacing(film: Radiograph) -> Radiograph | None:
    """A film without its Pixel Spacing, if the next tag gives its pixels another shape."""
    if film.header is None or "PixelSpacing" not in film.header:
        return None
    others = Dataset({tag: it for tag, it in film.header.items() if tag != Tag("PixelSpacing")})
    own, size = pixel_size(film.header), pixel_size(others)
    if (
        not (own and size)
        or max(size) > 5 * min(size)
        or math.isclose(size[0] / size[1], own[0] / own[1], rel_tol=0.01)
    ):
        return None
    return replace(film.turned(4 - film.turns), aspect=size[0] / size[1], spacings=spacings(others)).turned(film.turns)


def refused_image_hash(path: Path, decodes: bool) -> str:
    """The :func:`image_hash` of a film that was refused. Pixel data that is not decoded counts as it is encoded."""
    with silence_pydicom(), suppress(Refusal):
        dataset = read_dataset(path)
        if decodes:
            with suppress(Refusal):
                _check_size(dataset)
                return image_hash(dataset, stored_values(dataset))
        encoded = dataset.get_item("PixelData")
        return image_hash(dataset, encoded.value) if encoded and encoded.value else ""
    return ""


def _check_tags(header: Dataset) -> None:
    if text(header, "ManufacturerModelName") == PRODUCT.upper():
        raise Refusal(ReasonCode.OWN_RESULT, "this is a result of monai-siamgap; give the source image")
    if (modality := text(header, "Modality")) not in _RADIOGRAPHY and not set(modality.split()) <= _RADIOGRAPHY:
        reason = f"the DICOM modality is {modality[:16]}, not a radiograph; give a CR or DX image"
        raise Refusal(ReasonCode.MODALITY, reason)
    if not number(header, "Rows"):
        raise Refusal(ReasonCode.DAMAGED, "the DICOM file holds no image, or is cut short; export the image again")
    require_frontal(header)
    _check_size(header)


def _check_size(header: Dataset) -> None:
    check_size([int(number(header, keyword, 1)) for keyword in ("Rows", "Columns", "NumberOfFrames")])
