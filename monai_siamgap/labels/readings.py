"""``readings.csv`` in a results folder: what readers said of its knees. Lines are only ever added."""

import csv
import io
import os
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from monai_siamgap.errors import UserError
from monai_siamgap.files import from_cell, to_cells
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.results.layout import READINGS

VERDICTS = ("0", "1", "2", "3", "4", "replaced", "unreadable")


@dataclass(frozen=True)
class ReaderGrade:
    """One line. Of a reader's lines on one knee, the last counts.

    Attributes:
        reader: the reader's name.
        film: the SHA-256 of the film's file, so that a reading outlives a rename.
        knee: the index of its row among the film's, from 0; or ``drawn-N`` for a box that a reader drew.
        verdict: one of ``VERDICTS``; empty takes the reader's earlier one back.
        side: ``R`` or ``L`` if the reader set it.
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
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))

    @property
    def drawn_box(self) -> Box | None:
        """The ``box``, if there is one."""
        return Box(*map(float, self.box.split())) if self.box else None

    def on(self, knee: KneeRecord, grades: Sequence[int]) -> KneeRecord:
        """A knee with the model's answer to the drawn box, if that was kept."""
        return knee.graded(grades, map(float, self.probabilities.split())) if self.probabilities else knee


COLUMNS = tuple(it.name for it in fields(ReaderGrade))


def add_reading(folder: Path, reading: ReaderGrade) -> None:
    """Append a line, which is on disk when this returns. Several processes may do so at once."""
    with FileLock(folder / ".readings.lock"), (folder / READINGS).open("a+b") as stream:
        stream.seek(0)
        stream.truncate(whole := stream.read().rfind(b"\n") + 1)  # a line that a kill cut short was never confirmed
        csv.writer(text := io.StringIO()).writerows([*([] if whole else [COLUMNS]), to_cells(astuple(reading))])
        stream.write(text.getvalue().encode())
        stream.flush()
        os.fsync(stream.fileno())


def read_readings(folder: Path) -> list[ReaderGrade]:
    """The lines that count: each reader's last on each knee, in the order in which they were written."""
    content = (folder / READINGS).read_bytes() if (folder / READINGS).is_file() else b""
    last: dict[tuple[str, str, str], ReaderGrade] = {}
    try:
        for row in csv.DictReader(io.StringIO(content[: content.rfind(b"\n") + 1].decode("utf-8-sig"))):
            it = ReaderGrade(*(from_cell(row[name]) for name in COLUMNS))
            last.pop((it.reader, it.film, it.knee), None)
            last[it.reader, it.film, it.knee] = it
    except (KeyError, AttributeError, ValueError) as error:
        raise UserError(f"{folder / READINGS} is not as siamgap review wrote it; restore it from a copy") from error
    return [it for it in last.values() if it.verdict in VERDICTS]
