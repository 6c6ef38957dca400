"""``predictions.csv`` as the bytes that a journal's records give."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from monai_siamgap.errors import UserError
from monai_siamgap.files import to_cells
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.measurements import MeasurementInfo
from monai_siamgap.records.rows import table_rows


def table_lines(films: Iterable[FilmRecord], measurements: Sequence[MeasurementInfo], columns: Sequence[str]) -> bytes:
    """Some films' knees as lines of the table."""
    rows = (row for film in films for row in table_rows(film.file, film.knees, measurements))
    return _lines([row[name] for name in columns] for row in rows)


def missing_lines(
    table: Path, films: Iterable[FilmRecord], measurements: Sequence[MeasurementInfo], columns: Sequence[str]
) -> bytes:
    """What has to be appended to a table, which may end in the middle of a line, for it to have all films' knees.

    Raises:
        UserError: if the table holds anything else.
    """
    whole = _lines([columns]) + table_lines(films, measurements, columns)
    written = table.read_bytes() if table.is_file() else b""
    if not whole.startswith(written):
        raise UserError(f"{table} has been edited; move it away, or choose another output folder")
    return whole[len(written) :]


def _lines(rows: Iterable[Sequence[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(map(to_cells, rows))
    return text.getvalue().encode(errors="backslashreplace")
