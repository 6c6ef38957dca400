"""An item's pixels, from its own film and at that film's resolution."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from monai_siamgap.app.items import ReviewItem
from monai_siamgap.errors import UserError
from monai_siamgap.radiographs import Radiograph, read_radiograph
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.layout import PICTURES

_KEPT_FILMS = 5
_SMALL = 96
_LONGEST_SIDE = {"knee": 4096, "film": 4096, "small": 300}
_GONE = (
    "This film has been moved, deleted or changed since it was graded, so it cannot be shown or read. "
    "Put it back, or grade it again, and reload this page."
)


class OpenFilm(NamedTuple):
    """A ``film`` as the locator turned it, and the quarter ``turns`` which that added to those of its tags."""

    film: Radiograph
    turns: int

    def to_tags(self, box: Box) -> Box:
        """A box on this film as ``readings.csv`` has it."""
        return box.turned(4 - self.turns, Box.whole(self.film.pixels))


class Picture(NamedTuple):
    """16-bit ``greys``, and the ``facts`` that the page needs to show them."""

    greys: np.ndarray
    facts: dict[str, object]


class FilmCache:
    """Opens the films of a results folder, and keeps the last few. Any thread may use it."""

    def __init__(self, results: ResultsFolder) -> None:
        self._results, self._lock = results, threading.Lock()
        self._kept: dict[str, OpenFilm] = {}
        self._turns: dict[str, tuple[int, Box]] = {}

    def path_of(self, film: FilmRecord) -> Path:
        """Its file.

        Raises:
            UserError: if that is gone or has changed.
        """
        if not (path := self._results.find_film(film)):
            raise UserError(_GONE)
        return path

    def open(self, film: FilmRecord) -> OpenFilm:
        """A film in the pixels that its knees' boxes refer to."""
        name = film.key + film.digest
        with self._lock:
            if not (opened := self._kept.pop(name, None)):
                radiograph = read_radiograph(self.path_of(film), os.cpu_count() or 1)
                self.path_of(film)  # it may have changed while it was read
                turns = (film.turns - radiograph.turns) % 4
                opened = OpenFilm(radiograph.turned(turns), turns)
            self._kept = dict([*self._kept.items(), (name, opened)][-_KEPT_FILMS:])
        return opened

    def from_tags(self, film: FilmRecord, box: Box) -> Box:
        """A box of ``readings.csv`` on a film as it is shown."""
        if film.digest not in self._turns:
            radiograph, turns = self.open(film)
            self._turns[film.digest] = turns, Box.whole(np.rot90(radiograph.pixels, turns))
        return box.turned(*self._turns[film.digest])

    def picture(self, item: ReviewItem, kind: str) -> Picture:
        """The ``knee``, the whole ``film``, or a ``small`` one. Bone is bright, if there is a knee to tell by."""
        film, knee = self.open(item.film).film, item.knee.box
        whole = Box.whole(film.pixels)
        if item.film.size not in (None, (whole.width, whole.height)):
            raise UserError("This release reads the film in another shape; grade it again into a new folder.")
        box = knee if knee and kind == "knee" else whole
        pixels = box.of(film.pixels)
        height, width = pixels.shape
        if (shrink := _LONGEST_SIDE[kind] / max(height, width)) < 1:
            size = max(round(width * shrink), 1), max(round(height * shrink), 1)
            pixels = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BOX))
        if self.is_negative(item):
            pixels = -pixels
        low, high = float(pixels.min()), float(pixels.max())
        greys = ((pixels - low) * (65535 / (high - low or 1))).round().astype("<u2")
        step = max(max(greys.shape) // 300, 1)
        facts = {
            "width": greys.shape[1],
            "height": greys.shape[0],
            "shape": width / (height * film.aspect),
            "window": np.percentile(greys[::step, ::step], (0.2, 99.8)).tolist(),
            "box": box,
            "filmSize": [whole.width, whole.height],
        }
        return Picture(greys, facts)

    def is_negative(self, item: ReviewItem) -> bool:
        """Whether bone is dark, by a knee that the locator found. A drawn box may hold anything, so it cannot tell.

        The report's picture of the knee has bone bright, and spares the seconds that importing PyTorch takes.
        """
        pixels = self.open(item.film).film.pixels
        for index, knee in enumerate(item.film.knees):
            if not knee.box or not (item.drawn_on or index == item.index):
                continue
            with suppress(OSError), Image.open(self._results.path / PICTURES / f"{item.film.key}-{index}.jpg") as shown:
                if knee.crop_box:
                    return is_opposite(np.asarray(shown.convert("L").resize((_SMALL, _SMALL))), pixels, knee.crop_box)
            from monai_siamgap.transforms.polarity import is_negative_film

            return is_negative_film(pixels, knee.box)
        return False


def is_opposite(crop: np.ndarray, pixels: np.ndarray, box: Box) -> bool:
    """Whether a square crop that was made of an image's box is its negative, judging by the joint."""
    joint = Box.whole(crop).part(0.2, 0.35, 0.8, 0.7)
    return bool(np.cov(joint.of(crop).ravel(), joint.of(box.cut(pixels, len(crop))).ravel())[0, 1] < 0)
