"""``predictions.csv`` as the bytes that a journal's entries give."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from monai_siamgap.errors import UserError
from monai_siamgap.files import to_cells


def table_lines(rows: Iterable[dict[str, Any]], columns: Sequence[str]) -> bytes:
    """Some rows as lines of the table."""
    text = io.StringIO()
    csv.writer(text).writerows(to_cells([row.get(name) for name in columns]) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def missing_lines(table: Path, entries: Iterable[dict[str, Any]], columns: Sequence[str]) -> bytes:
    """What has to be appended to a table, which may end in the middle of a line, for it to have all entries' rows.

    Raises:
        UserError: if the table holds anything else.
    """
    whole = table_lines([{name: name for name in columns}], columns)
    whole += table_lines((row for entry in entries for row in entry["rows"]), columns)
    written = table.read_bytes() if table.is_file() else b""
    if not whole.startswith(written):
        raise UserError(f"{table} has been edited; move it away, or choose another output folder")
    return whole[len(written) :]
