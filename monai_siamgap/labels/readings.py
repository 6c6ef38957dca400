"""``readings.csv`` in a results folder: what readers said of its knees. Lines are only ever added."""

import csv
import io
import os
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from monai_siamgap.errors import UserError
from monai_siamgap.files import from_cell, to_cells
from monai_siamgap.labels.readers import reader_key
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.ids import identity
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.results.layout import READINGS

_DIGEST = re.compile("[0-9a-f]{64}")
VERDICTS = ("0", "1", "2", "3", "4", "replaced", "unreadable")


@dataclass(frozen=True)
class ReaderGrade:
    """One line. Of a reader's lines on one knee, the last counts.

    Attributes:
        reader: the reader's name.
        film: the SHA-256 of the film's file, or of its first version: :attr:`FilmRecord.read_as`.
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
    """Append a line in the file's layout. It is on disk when this returns. Several processes may do so at once."""
    with FileLock(folder / ".readings.lock"), (folder / READINGS).open("a+b") as stream:
        stream.seek(0)
        stream.truncate(len(whole := _whole(stream.read())))
        header, separator = _layout(whole) if whole else (COLUMNS, ",")
        cells = dict(zip(COLUMNS, to_cells(astuple(reading)), strict=True))
        writer = csv.writer(text := io.StringIO(), delimiter=separator)
        if not whole.endswith(b"\n"):
            writer.writerow([] if whole else header)
        writer.writerow([cells.get(it, "") for it in header])
        stream.write(text.getvalue().encode())
        stream.flush()
        os.fsync(stream.fileno())


def read_readings(folder: Path) -> list[ReaderGrade]:
    """The lines that count: each reader's last on each knee, in the order in which they were written.

    The file may have been saved again by pandas or a spreadsheet.

    Raises:
        UserError: if a line cannot be read.
    """
    path = folder / READINGS
    content = _whole(path.read_bytes()) if path.is_file() else b""
    last: dict[tuple[str, str, str], ReaderGrade] = {}
    try:
        lines = csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), delimiter=_layout(content)[1])
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8', or restore it from a copy") from error
    try:
        for it in (_parsed(cells) for cells in lines if any(cells.values())):
            last.pop(key := (reader_key(it.reader), it.film, it.knee), None)
            last[key] = it
    except (KeyError, AttributeError, ValueError, csv.Error) as error:
        raise UserError(
            f"{path}, line {lines.line_num} is no reading; mend it, or restore the file from a copy"
        ) from error
    return [it for it in last.values() if it.verdict]


def _layout(content: bytes) -> tuple[Sequence[str], str]:
    """The header and the separator."""
    first = content.splitlines()[0].decode("utf-8-sig", "replace") if content else ""
    separator = max(",;\t", key=first.count)
    return next(csv.reader([first], delimiter=separator), []), separator


def _whole(content: bytes) -> bytes:
    """Without a last line that a kill cut short, which was never confirmed."""
    last = content[max(content.rfind(b"\n"), content.rfind(b"\r")) + 1 :]
    header, separator = _layout(content)
    cells = next(csv.reader([last.decode(errors="replace")], delimiter=separator), [])
    is_whole = not last or (set(COLUMNS) <= set(header) and len(cells) >= len(header))
    return content if is_whole else content[: -len(last)]


def _parsed(cells: dict[str, str]) -> ReaderGrade:
    text = {name: from_cell(cells[name].strip()) for name in COLUMNS}
    text |= {name: identity(text[name]) for name in ("knee", "verdict", "sampled")}  # 2.0 is 2
    it = ReaderGrade(**text)
    is_known = it.verdict in ("", *VERDICTS) and it.side in ("", "R", "L") and it.sampled in ("0", "1")
    is_named = it.reader and _DIGEST.fullmatch(it.film) and re.fullmatch(r"(drawn-)?\d+", it.knee)
    numbers = [list(map(float, cell.split())) for cell in (it.box, it.probabilities)]
    if None in cells or not (is_known and is_named) or len(numbers[0]) not in (0, 4):
        raise ValueError
    return it
