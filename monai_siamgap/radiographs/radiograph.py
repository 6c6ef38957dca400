"""What every reader gives, and the limits that all of them keep."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.radiographs.borders import inside_borders
from monai_siamgap.radiographs.film_tags import FilmTags
from monai_siamgap.radiographs.orientation import Orientation
from monai_siamgap.radiographs.spacing import Spacing
from monai_siamgap.records.boxes import Box

if TYPE_CHECKING:
    from pydicom import Dataset

MAX_PIXELS = 100_000_000
MIN_SIDE = 64
TOO_LARGE = "the image is over the limit of 100 megapixels; shrink or crop it"


def check_size(shape: Sequence[int]) -> None:
    """Refuse an image from its header's rows, columns and any further axes, before its pixels are decoded."""
    rows, columns, *frames = (int(length) for length in shape)
    if any(length > 1 for length in frames):
        raise Refusal(ReasonCode.SEVERAL_FRAMES, "the file holds several slices or frames; give one radiograph a file")
    if rows * columns > MAX_PIXELS:
        raise Refusal(ReasonCode.TOO_LARGE, TOO_LARGE)
    if min(rows, columns) < MIN_SIDE:
        raise Refusal(ReasonCode.TOO_SMALL, f"the image is too small ({columns} × {rows} px); export it at full size")


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """``[H, W]`` or ``[H, W, C]`` to ``[H, W]`` float32. Colours are averaged, and transparent parts are black."""
    if pixels.ndim == 2:
        return pixels.astype(np.float32)
    has_alpha = pixels.shape[2] in (2, 4)
    colours = range(pixels.shape[2] - has_alpha)
    grey = np.zeros(pixels.shape[:2], np.float32)
    for colour in colours:  # plane by plane: several times faster than a mean over the short last axis
        grey += pixels[..., colour]
    grey /= len(colours)
    if has_alpha and (opaque := pixels[..., -1].max()):
        grey *= pixels[..., -1] / np.float32(opaque)
    return grey


@dataclass(frozen=True)
class Radiograph:
    """One film, as a viewer shows it.

    Attributes:
        pixels: ``[H, W]`` float32 grey values on any scale, rows downward.
        aspect: a pixel's height over its width.
        header: the DICOM tags without the pixels, if the file is DICOM.
        exposed: the part inside the padding and shutters that the tags declare, if any.
        has_spacing: whether the file gives the shape of its pixels, or ``aspect`` is only assumed.
        turns: the quarter turns anticlockwise that took the file's pixels to these.
        spacings: the sizes that the file gives its pixels, with the best first.
        tags: what the header says of the patient, the visit and the side.
        image: the :func:`image_hash` of a DICOM file.

    Raises:
        Refusal: if the pixels cannot be a radiograph.
    """

    pixels: np.ndarray
    aspect: float = 1.0
    header: "Dataset | None" = None
    exposed: Box | None = None
    has_spacing: bool = False
    turns: int = 0
    spacings: tuple[Spacing, ...] = ()
    tags: FilmTags = field(default_factory=FilmTags)
    image: str = ""

    def __post_init__(self) -> None:
        check_size(self.pixels.shape)
        low, high = self.pixels.min(), self.pixels.max()
        if not np.isfinite([low, high]).all():
            raise Refusal(ReasonCode.DAMAGED, "some pixels are not finite numbers; export the image again")
        if low == high:
            raise Refusal(ReasonCode.BLANK, "the image is blank; export it again")
        if not 0.2 <= self.aspect <= 5:
            raise Refusal(
                ReasonCode.BAD_SPACING,
                "the pixel spacing differs over five times between rows and columns; correct the header",
            )

    @cached_property
    def frame(self) -> Box:
        """The picture itself: what lies inside padding, shutters and plain borders."""
        exposed = self.exposed or Box.whole(self.pixels)
        return inside_borders(exposed.of(self.pixels)).shifted(exposed.x0, exposed.y0)

    def turned(self, turns: int) -> "Radiograph":
        """The film after some quarter turns anticlockwise."""
        if not turns % 4:
            return self
        wider = self.aspect if turns % 2 else 1
        return replace(
            self,
            pixels=np.rot90(self.pixels, turns).copy(),
            aspect=1 / self.aspect if turns % 2 else self.aspect,
            exposed=self.exposed and self.exposed.turned(turns, Box.whole(self.pixels)),
            turns=(self.turns + turns) % 4,
            spacings=tuple(it._replace(column_mm=it.column_mm * wider) for it in self.spacings),
        )

    @cached_property
    def digest(self) -> str:
        """A hash of some of the stored rows, which copies of an image share whatever their tags."""
        rows = np.rot90(self.pixels, -self.turns)[:: max(self.pixels.size // 2**20, 1)]
        return hashlib.sha256(np.ascontiguousarray(rows - rows.min()).data).hexdigest()[:16]

    @property
    def orientation(self) -> Orientation:
        """Of these pixels, as far as the tags tell."""
        return self.tags.orientation.turned(self.turns)

    def as_stored(self, box: Box) -> Box:
        """A box on this film, in the file's own rows and columns."""
        return box.turned(4 - self.turns, Box.whole(self.pixels))
