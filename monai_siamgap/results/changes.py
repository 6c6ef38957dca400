"""Which of a folder's records still hold, once files have been changed, renamed, copied or deleted."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results.identity import content_of, stamp_of


def still_valid(films: Sequence[FilmRecord], files: Mapping[str, str], seen: Collection[str]) -> list[FilmRecord]:
    """The records of files that are unchanged or merely gone.

    A renamed file loses its record and is graded again, because a name can say which side a knee is.

    Args:
        films: those of a results folder.
        files: the whole cohort's files as they are now, by key.
        seen: the keys of the cohort when the folder was last finished. A shard has no record of most of them.
    """
    here = {film.key for film in films if film.key in files and not _is_gone(files[film.key])}
    valid = {film.key for film in films if film.key in here and is_unchanged(film, files[film.key])}
    if gone := [film for film in films if film.key not in here]:
        arrived = [file for key, file in files.items() if key not in valid and (key in here or key not in seen)]
        valid |= {film.key for film in _not_renamed(gone, arrived)}
    return [film for film in films if film.key in valid]


def is_unchanged(film: FilmRecord, file: str | Path) -> bool:
    """Whether a file holds what a record was made from."""
    return bool(film.stamp and film.stamp == stamp_of(file)) or content_of(file).digest == film.digest


def _is_gone(file: str) -> bool:
    return Path(file).is_symlink() and not stamp_of(file)


def _not_renamed(gone: Sequence[FilmRecord], arrived: Sequence[str]) -> list[FilmRecord]:
    """A record without a digest knows its file by size and time, if at all."""
    marks = {mark for file in arrived for mark in (content_of(file).digest, stamp_of(file)[:2]) if mark}
    return [film for film in gone if (film.digest or film.stamp[:2]) not in marks]
