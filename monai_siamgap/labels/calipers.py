"""``calipers.csv`` in a results folder: the calipers that readers moved or rejected, and their markers."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from monai_siamgap.labels.lines import DIGEST, LineFile, now
from monai_siamgap.labels.readers import reader_key
from monai_siamgap.records.ids import identity
from monai_siamgap.results.layout import CALIPERS

MOVED, REJECTED, MARKER = "moved", "rejected", "marker"


@dataclass(frozen=True)
class ReaderCaliper:
    """One line. Of a reader's lines on one caliper, or on one film's marker, the last counts.

    Attributes:
        reader, film, knee: as in ``readings.csv``. A marker is of the whole film, and has no knee.
        measurement, part: which of the knee's calipers it is.
        action: ``moved``, ``rejected`` or ``marker``; empty takes the reader's earlier one back.
        ends: ``x0 y0 x1 y1`` on the upright film.
        aspect: a pixel's height over its width.
        mm: a marker's true length.
        time: in ISO format.
    """

    reader: str
    film: str
    knee: str = ""
    measurement: str = ""
    part: str = ""
    action: str = ""
    ends: str = ""
    aspect: str = ""
    mm: str = ""
    time: str = field(default_factory=now)

    @property
    def key(self) -> tuple[str, ...]:
        """What it shares with the lines that it outdates."""
        return reader_key(self.reader), self.film, self.knee, self.measurement, self.part

    @property
    def points(self) -> np.ndarray:
        """``[2, 2]``: the ``ends``."""
        return np.array(self.ends.split(), float).reshape(2, 2)

    @property
    def length(self) -> float:
        """In the film's columns."""
        return length_of(self.points, float(self.aspect))


def length_of(points: np.ndarray, aspect: float) -> float:
    """From the first point to the last, in the columns of a film whose pixels have that ``aspect``."""
    return math.hypot(*(points[-1] - points[0]) * (1, aspect))


def _checked(it: ReaderCaliper) -> ReaderCaliper:
    if not (it.reader and re.fullmatch(DIGEST, it.film) and it.action in ("", MOVED, REJECTED, MARKER)):
        raise ValueError
    if it.action in (MOVED, MARKER) and not math.isfinite(it.length):
        raise ValueError
    if it.action == MARKER and not (it.length and 0 < float(it.mm) < math.inf):
        raise ValueError
    return replace(it, knee=identity(it.knee))


_FILE = LineFile(CALIPERS, ReaderCaliper, "caliper", _checked)


def add_caliper(folder: Path, caliper: ReaderCaliper) -> None:
    """Append a line, which is on disk when this returns."""
    _FILE.add(folder, [caliper])


def read_calipers(folder: Path) -> list[ReaderCaliper]:
    """The lines that count.

    Raises:
        UserError: if a line cannot be read.
    """
    return [it for it in {line.key: line for line in _FILE.read(folder)}.values() if it.action]
