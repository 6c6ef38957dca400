"""``readings.csv`` in a results folder: what readers said of its knees. Lines are only ever added."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from monai_siamgap.labels.lines import DIGEST, LineFile, now
from monai_siamgap.labels.readers import reader_key
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.ids import identity
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.results.layout import READINGS

VERDICTS = ("0", "1", "2", "3", "4", "replaced", "unreadable")


@dataclass(frozen=True)
class ReaderGrade:
    """One line. Of a reader's lines on one knee, the last counts.

    Attributes:
        reader: the reader's name.
        film: the SHA-256 of the film's file, or of its first version: :attr:`FilmRecord.read_as`.
        knee: the index of its row among the film's, from 0; or ``drawn-N`` for a box that a reader drew.
        verdict: one of ``VERDICTS``; empty takes the reader's earlier one back.
        side: ``R`` or ``L`` if the reader set it, with or without a verdict.
        sampled: ``1`` if the knee was drawn at random and read without the model's answer, else ``0``.
        box: for a drawn box, ``x0 y0 x1 y1`` in the pixels of the film as its file's tags turn it.
        probabilities: for a drawn box, the model's, with a space between them.
        time: in ISO format.
    """

    reader: str
    film: str
    knee: str
    verdict: str
    side: str = ""
    sampled: str = "0"
    box: str = ""
    probabilities: str = ""
    time: str = field(default_factory=now)

    @property
    def drawn_box(self) -> Box | None:
        """The ``box``, if there is one."""
        return Box(*map(float, self.box.split())) if self.box else None

    def on(self, knee: KneeRecord, grades: Sequence[int]) -> KneeRecord:
        """A knee with the model's answer to the drawn box, if that was kept."""
        return knee.graded(grades, map(float, self.probabilities.split())) if self.probabilities else knee


def _checked(it: ReaderGrade) -> ReaderGrade:
    it = replace(it, knee=identity(it.knee), verdict=identity(it.verdict), sampled=identity(it.sampled))  # 2.0 is 2
    is_known = it.verdict in ("", *VERDICTS) and it.side in ("", "R", "L") and it.sampled in ("0", "1")
    is_named = it.reader and re.fullmatch(DIGEST, it.film) and re.fullmatch(r"(drawn-)?\d+", it.knee)
    numbers = [list(map(float, cell.split())) for cell in (it.box, it.probabilities)]
    if not (is_known and is_named) or len(numbers[0]) not in (0, 4):
        raise ValueError
    return it


_FILE = LineFile(READINGS, ReaderGrade, "reading", _checked)
COLUMNS = _FILE.columns


def add_reading(folder: Path, reading: ReaderGrade) -> None:
    """Append a line, which is on disk when this returns."""
    _FILE.add(folder, [reading])


def read_readings(folder: Path) -> list[ReaderGrade]:
    """The lines that count: each reader's last on each knee, in the order in which they were written.

    Raises:
        UserError: if a line cannot be read.
    """
    last: dict[tuple[str, str, str], ReaderGrade] = {}
    for it in _FILE.read(folder):
        last.pop(key := (reader_key(it.reader), it.film, it.knee), None)
        last[key] = it
    return [it for it in last.values() if it.verdict or (it.side and not it.box and it.sampled == "0")]
