"""An output folder of ``siamgap predict``, which grows file by file and survives a kill at any moment.

The journal is the record: a first line that says what was asked, then a line for each finished file.
``predictions.csv`` follows it: what the journal has and the table lacks is appended.
"""

import csv
import hashlib
import io
import json
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from monai_siamgap.bundles import FORMAT
from monai_siamgap.errors import UserError
from monai_siamgap.files import atomic, lock, require_empty, to_cells
from monai_siamgap.findings.finding import COLUMNS

JOURNAL = "siamgap-journal.jsonl"


def key_of(file: str | Path) -> str:
    """A name for a file's pictures and DICOM results, which files of one name in different folders do not share."""
    return hashlib.sha256(os.fsencode(Path(file).absolute())).hexdigest()[:16]


def stamp_of(file: str | Path) -> list[int]:
    """What changes when a file does."""
    try:
        status = Path(file).stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]


def read_journal(folder: Path) -> Iterator[dict[str, Any]]:
    """The request, then each whole entry."""
    with (folder / JOURNAL).open("rb") as lines:
        yield from (json.loads(line) for line in lines if line.endswith(b"\n"))


class Results:
    """Opens an output folder for writing; use it in a ``with`` block.

    Args:
        folder: new or empty, or with the results of the same request.
        request: what decides the results.

    Raises:
        UserError: if writing would overwrite or mix with other results.
    """

    def __init__(self, folder: Path, request: dict[str, Any]) -> None:
        self.folder, self.request = folder, {"format": FORMAT} | request
        self.table, self._journal = folder / "predictions.csv", folder / JOURNAL

    def __enter__(self) -> Self:
        if not self._journal.is_file():
            require_empty(self.folder)
        with ExitStack() as stack:
            stack.enter_context(lock(self.folder))
            self._catch_up()
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def entries(self) -> Iterator[dict[str, Any]]:
        """For each finished file: ``key``, ``stamp``, ``rows``, and what the report needs."""
        lines = read_journal(self.folder)
        next(lines)
        return lines

    def add(self, entry: dict[str, Any]) -> None:
        """Record a finished file."""
        _append(self._journal, json.dumps(entry).encode() + b"\n")
        _append(self.table, _csv(entry["rows"]))

    def forget(self, keys: Collection[str]) -> None:
        """Take some files' rows out."""
        kept = [self.request, *(entry for entry in self.entries() if entry["key"] not in keys)]
        self.table.unlink()  # first, or a kill would leave a table that looks edited
        with atomic(self._journal) as partial:
            partial.write_text("".join(json.dumps(line) + "\n" for line in kept))
        self._catch_up()

    def _catch_up(self) -> None:
        if not self._journal.is_file():
            with atomic(self._journal) as partial:
                partial.write_text(json.dumps(self.request) + "\n")
        earlier = next(read_journal(self.folder))
        for name, value in self.request.items():
            if earlier.get(name) != value:
                raise UserError(f"{self.folder} holds results that differ in {name}; choose another output folder")
        whole = _csv([{name: name for name in COLUMNS}]) + b"".join(_csv(entry["rows"]) for entry in self.entries())
        written = self.table.read_bytes() if self.table.is_file() else b""
        if not whole.startswith(written):
            raise UserError(f"{self.table} has been edited; move it away, or choose another output folder")
        os.truncate(self._journal, self._journal.read_bytes().rfind(b"\n") + 1)
        _append(self.table, whole[len(written) :])


def _append(path: Path, content: bytes) -> None:
    with path.open("ab") as stream:
        stream.write(content)


def _csv(rows: list[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(to_cells([row[name] for name in COLUMNS]) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")
