"""Listing and writing files, the same way everywhere."""

import csv
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from monai_siamgap.errors import UserError

_STRAYS = {"thumbs.db", "desktop.ini", "__macosx", "dicomdir"}
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


def is_stray(name: str) -> bool:
    """Whether an operating system, an archiver or an editor left this file or folder behind."""
    return name.startswith((".", "~$")) or name.lower() in _STRAYS


def children(folder: Path) -> list[Path]:
    """What a folder holds, sorted, without strays."""
    return sorted(path for path in folder.iterdir() if not is_stray(path.name))


def walk(folder: Path, skip: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """Every file below a folder, sorted, without strays and the folders to ``skip``.

    Links are followed, except in circles. A folder that cannot be listed is given like a file, to be refused.
    """
    if skip(folder):
        return
    for path in children(folder):
        if path.is_dir() and os.access(path, os.R_OK | os.X_OK):
            yield from walk(path, lambda inner: skip(inner) or inner.samefile(folder))
        else:
            yield path


@contextmanager
def atomic(path: Path, sync: bool = True) -> Iterator[Path]:
    """Give a name to write to, which replaces ``path`` only once it is whole and, with ``sync``, on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        if sync:
            with partial.open("rb+") as stream:
                os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def lock(folder: Path) -> Iterator[None]:
    """Create a folder, and keep other processes of this package from writing to it."""
    folder.mkdir(parents=True, exist_ok=True)
    held = FileLock(folder / ".lock", timeout=0)
    try:
        held.acquire()
    except Timeout:
        raise UserError(f"another process is writing to {folder}") from None
    try:
        yield
    finally:
        held.release()


def require_empty(folder: Path) -> None:
    """Refuse to write among files that are already there."""
    if folder.is_file() or (folder.is_dir() and children(folder)):
        raise UserError(f"{folder} is not an empty folder; choose a new one, so that nothing is overwritten")


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def short_hash(content: object) -> str:
    """Eight hexadecimal digits for some data, whatever the order of its dictionaries."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:8]


def to_cells(row: Sequence[object]) -> list[object]:
    """A row for a CSV file: an apostrophe goes before any text that a spreadsheet would run as a formula."""
    return [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell.lstrip("'")) else cell for cell in row]


def from_cell(cell: str) -> str:
    """Undo :func:`to_cells` for one cell."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell.lstrip("'")) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a whole table, with its text kept as text."""
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream:
        csv.writer(stream).writerows(map(to_cells, [header, *rows]))


def write_json(path: Path, content: object) -> None:
    """Write JSON that people can read too."""
    with atomic(path) as partial:
        partial.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")
