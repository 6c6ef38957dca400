"""Knowing a file again: by its place, and by its content."""

import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from monai_siamgap.files import file_digest
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results.detached import DATA_LINE, data_files
from monai_siamgap.results.layout import DROPPED

_SETTLED_NS = 2_000_000_000
_COARSE_NS = 10_000_000


class Content(NamedTuple):
    """What a file held when it was read.

    Attributes:
        digest: the SHA-256 of its bytes; empty if they cannot be read.
        stamp: while :func:`stamp_of` gives this, the digest holds. Empty if the stamp could miss a change.
    """

    digest: str
    stamp: tuple[int, ...]


def key_of(file: str | Path) -> str:
    """A name for a file's pictures and DICOM results, which files of one name in different folders do not share."""
    return hashlib.sha256(os.fsencode(Path(file).absolute())).hexdigest()[:16]


def stamp_of(file: str | os.PathLike[str]) -> tuple[int, ...]:
    """A file's size, time of modification, time of change and inode. Copying can keep only the first two."""
    try:
        status = Path(file).stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def content_of(file: str | os.PathLike[str]) -> Content:
    """Hash a file. A detached header counts with its data files' bytes, and without their names."""
    path, stamp = Path(file), stamp_of(file)
    stamp = stamp if stamp and _is_reliable(stamp[2]) and path.suffix.lower() not in (".mhd", ".nhdr") else ()
    try:
        if not path.is_file():
            return Content("", ())
        if data := data_files(path):
            header = DATA_LINE.sub(b"", path.read_bytes())
            return Content(hashlib.sha256(header + "".join(map(file_digest, data)).encode()).hexdigest(), ())
        return Content(file_digest(path), stamp)
    except OSError:
        return Content("", ())


def places_of(film: FilmRecord, results: Path) -> Iterator[Path]:
    """Where a film may be. A relative path is tried from where it was graded, from here, and from the results up.

    A film that is kept inside its results has moved with them.
    """
    yield Path(film.base, film.file)
    parts = Path(film.file).parts
    yield from (results.joinpath(*parts[at:]) for at, it in enumerate(parts) if it == DROPPED)
    if not Path(film.file).is_absolute():
        yield from (base / film.file for base in (Path(), results, *results.absolute().parents))


def _is_reliable(changed_ns: int) -> bool:
    """Whether the next change is sure to move this time.

    Windows gives the time of creation in its place. FAT and SFTP, known by their round times, have none. A file that
    was just written can change again within the clock's tick.
    """
    return os.name == "posix" and changed_ns % _COARSE_NS != 0 and time.time_ns() - changed_ns > _SETTLED_NS
