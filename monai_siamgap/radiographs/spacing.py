"""The size of a film's pixels, by the tags that give one and that no other tag contradicts (DICOM PS3.3, 10.7.1)."""

import math
from typing import NamedTuple, Self

from pydicom import Dataset

from monai_siamgap.radiographs.tags import number, numbers, text

Size = tuple[float, float]
"""A stored pixel's height and width in millimetres."""

_AT_PATIENT, _AT_DETECTOR = "PixelSpacing", ("ImagerPixelSpacing", "NominalScannedPixelSpacing")
_FILM_MM = (40, 2000)  # a joint alone, to a whole body
_MOST_MAGNIFIED, _MOST_STATED = 1.5, 10  # an ordinary film; and a factor that is no percentage
_FIELD_TOLERANCE = 0.02


class Spacing(NamedTuple):
    """A column's width in millimetres, and its ``source``: a DICOM tag, with any correction, or ``header``."""

    column_mm: float
    source: str

    @classmethod
    def stated(cls, column_mm: float, source: str) -> tuple[Self, ...]:
        """None for a converter's default."""
        return () if _is_default(column_mm) else (cls(column_mm, source),)


def pixel_size(header: Dataset | None) -> Size | None:
    """By the first tag that holds one. A default, and a size that the film or its field cannot have, come last."""
    return next(iter(_sizes(header).values()), None)


def spacings(header: Dataset) -> tuple[Spacing, ...]:
    """The best first. Millimetres in the patient are not those at the detector, so each has its own source."""
    sizes = _sizes(header)
    shape = next((rows / columns for rows, columns in sizes.values()), 1)
    sizes = {tag: it for tag, it in sizes.items() if not _is_default(it[1]) and _is_near(it[0] / it[1], shape)}
    detector = next((sizes[tag] for tag in _AT_DETECTOR if tag in sizes), None)
    imager, factor = sizes.get(_AT_DETECTOR[0]), number(header, "EstimatedRadiographicMagnificationFactor")
    found = []
    for tag, size in sizes.items():
        is_magnified = imager and _is_near(size[1], imager[1]) and 1 < factor < _MOST_STATED
        if tag == _AT_PATIENT and not is_magnified and _is_calibrated(header, size, detector):
            if _fills_field(header, detector or size, 1 if detector else _MOST_MAGNIFIED) or _fills_field(header, size):
                found.append(Spacing(size[1], f"calibrated {tag}"))
        elif _fills_field(header, size):
            corrected = is_magnified and Spacing(size[1] / factor, f"corrected {_AT_DETECTOR[0]}")
            found.append(corrected or Spacing(size[1], tag))
    return tuple(found)


def _sizes(header: Dataset | None) -> dict[str, Size]:
    found = {tag: numbers(header, tag) for tag in (_AT_PATIENT, *_AT_DETECTOR)}
    sizes = {tag: (abs(it[0]), abs(it[1])) for tag, it in found.items() if len(it) == 2 and all(it)}

    def doubt(item: tuple[str, Size]) -> tuple[bool, ...]:
        size = item[1]
        is_film = all(_FILM_MM[0] <= it <= _FILM_MM[1] for it in _extent(header, size))
        is_contradicted = not _fills_field(header, size, _MOST_MAGNIFIED)
        return not (is_film and max(size) <= 5 * min(size)), all(map(_is_default, size)), is_contradicted

    return dict(sorted(sizes.items(), key=doubt))


def _extent(header: Dataset | None, size: Size) -> list[float]:
    return [size[0] * number(header, "Rows"), size[1] * number(header, "Columns")]


def _is_calibrated(header: Dataset, size: Size, detector: Size | None) -> bool:
    """A pixel that is smaller than the detector's is one in the patient, unless the film was enlarged since."""
    if text(header, "PixelSpacingCalibrationType") in ("GEOMETRY", "FIDUCIAL"):
        return True
    return bool(detector and 0.7 < size[1] / detector[1] < 0.99 and _fills_field(header, detector))


def _fills_field(header: Dataset | None, size: Size, magnified: float = 1) -> bool:
    """Whether pixels of a size make up the Field of View Dimensions, if it has any, which makers give in any order."""
    field = sorted(it for it in numbers(header, "FieldOfViewDimensions") if it > 0)
    extent = sorted(_extent(header, size))[-len(field) :]  # a round field has only a diameter
    slack = [max(_FIELD_TOLERANCE * it, 1) for it in field]
    return all(mm / magnified - by <= it <= mm + by for it, mm, by in zip(extent, field, slack, strict=False))


def _is_near(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=0.01)


def _is_default(mm: float) -> bool:
    """Whether a pixel's size is what converters write when they do not know: 1 mm, or 72 or 96 dots an inch."""
    return any(math.isclose(mm, it, rel_tol=3e-4) for it in (1, 25.4 / 72, 25.4 / 96))
