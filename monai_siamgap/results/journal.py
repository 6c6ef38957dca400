"""``siamgap-journal.jsonl``, the record of a results folder: a :class:`Request`, then a line for each finished file."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import TypeAdapter

from monai_siamgap.errors import UserError
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.release import FORMAT
from monai_siamgap.results import migration
from monai_siamgap.results.request import Request

# Python's own JSON, since a file's name need not be valid Unicode.
_REQUEST, _FILM = TypeAdapter(Request), TypeAdapter(FilmRecord)


def request_line(request: Request) -> bytes:
    """The first line."""
    return _line({"format": FORMAT} | _REQUEST.dump_python(request))


def film_line(film: FilmRecord) -> bytes:
    """A later line."""
    return _line(_FILM.dump_python(film, exclude_defaults=True))


def parse_film(line: bytes) -> FilmRecord:
    """Undo :func:`film_line`."""
    return _FILM.validate_python(json.loads(line))


def read_request(journal: Path) -> tuple[Request, int]:
    """The request, and the format in which the journal is stored.

    Raises:
        UserError: if that is a later release's.
    """
    with journal.open("rb") as stream:
        stored = json.loads(stream.readline())
    if stored["format"] > FORMAT:
        raise UserError(f"{journal.parent} holds results of a later monai-siamgap; upgrade the package")
    return _REQUEST.validate_python(migration.upgrade_request(stored)), stored["format"]


def read_films(journal: Path) -> Iterator[FilmRecord]:
    """Each whole line's record, whichever format it is stored in."""
    written_ns = journal.stat().st_mtime_ns
    with journal.open("rb") as stream:
        is_present = json.loads(stream.readline())["format"] == FORMAT
        for line in (line for line in stream if line.endswith(b"\n")):
            yield parse_film(line) if is_present else migration.upgrade_film(json.loads(line), written_ns)


def _line(content: object) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode() + b"\n"
