"""A case's pixels, from its own film and at that film's resolution."""

import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from monai_siamgap.app.cases import Case
from monai_siamgap.errors import UserError
from monai_siamgap.radiographs import Radiograph, read_radiograph
from monai_siamgap.records.boxes import Box
from monai_siamgap.results.format_1 import fits_picture
from monai_siamgap.results.journal import stored_format
from monai_siamgap.study.films import film_of
from monai_siamgap.transforms.polarity import is_negative

_KEPT_FILMS = 5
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

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()  # reading a file changes global logging
        self._kept: dict[str, OpenFilm] = {}
        self._turns: dict[str, tuple[int, Box]] = {}

    def check(self, case: Case) -> None:
        """Raise a :class:`UserError` if the case's file is gone or has changed."""
        if self._may_be_swapped(case, self._path_of(case)):
            self.open(case)

    def _may_be_swapped(self, case: Case, path: Path) -> bool:
        """Format 1 knows a file by its size and time, which a copy of another film can have too."""
        is_touched = "written_ns" in case.entry and path.stat().st_ctime_ns > case.entry["written_ns"]
        return is_touched and stored_format(self._folder) == 1

    def _path_of(self, case: Case) -> Path:
        if not (case.film and (path := film_of(case.entry, self._folder))):
            raise UserError(_GONE)
        return path

    def open(self, case: Case) -> OpenFilm:
        """The case's film, in the pixels that its row's box refers to."""
        name, turned = case.row["key"] + case.film, case.entry.get("turns", 0)
        with self._lock:
            if not (opened := self._kept.pop(name, None)):
                film = read_radiograph(self._path_of(case))
                path = self._path_of(case)  # it may have changed while it was read
                turns = (turned - film.turns) % 4
                opened = OpenFilm(film.turned(turns), turns)
                if self._may_be_swapped(case, path) and not fits_picture(case.entry, opened.film, self._folder):
                    raise UserError(_GONE)
            self._kept = dict([*self._kept.items(), (name, opened)][-_KEPT_FILMS:])
        return opened

    def from_tags(self, case: Case, box: Box) -> Box:
        """A box of ``readings.csv`` on the case's film as it is shown."""
        if case.film not in self._turns:
            film, turns = self.open(case)
            self._turns[case.film] = turns, Box.whole(np.rot90(film.pixels, turns))
        return box.turned(*self._turns[case.film])

    def picture(self, case: Case, kind: str) -> Picture:
        """The ``knee``, the whole ``film``, or a ``small`` one. Bone is bright, if there is a knee to tell by."""
        film = self.open(case).film
        whole = Box.whole(film.pixels)
        if case.row["size"] not in (None, [whole.width, whole.height]):
            raise UserError("This release reads the film in another shape; grade it again into a new folder.")
        box = case.box if case.box and kind == "knee" else whole
        pixels = box.of(film.pixels)
        height, width = pixels.shape
        if (shrink := _LONGEST_SIDE[kind] / max(height, width)) < 1:
            size = max(round(width * shrink), 1), max(round(height * shrink), 1)
            pixels = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BOX))
        if case.box and is_negative(case.box.cut(film.pixels, 96)[None]):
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
