"""A results folder, which grows file by file and survives a kill or a full disk at any moment.

The journal is the record. ``predictions.csv`` follows it: what the journal has and the table lacks is appended.
Pictures and DICOM results are written before their file's line, and deleted if there is none.
"""

import csv
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Self

from monai_siamgap.errors import UserError
from monai_siamgap.files import atomic, children, from_cell, lock, require_empty, write_csv, write_json
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.rows import table_columns
from monai_siamgap.release import FORMAT
from monai_siamgap.results import migration
from monai_siamgap.results.changes import is_unchanged, still_valid
from monai_siamgap.results.identity import key_of, places_of
from monai_siamgap.results.journal import film_line, read_films, read_request, request_line
from monai_siamgap.results.layout import (
    DROPPED,
    FEATURES,
    FINISHED,
    JOURNAL,
    NOT_IMAGES,
    REPORT,
    STUDY,
    TABLE,
    attachments,
)
from monai_siamgap.results.request import Request
from monai_siamgap.results.table import missing_lines, table_lines


class ResultsFolder:
    """The results of ``siamgap predict`` or of the service, in any format. Opening them writes nothing.

    Attributes:
        path: the folder.
        request: what decides its results.

    Raises:
        UserError: if the folder holds no results, or a later release's.
    """

    def __init__(self, path: Path) -> None:
        if not self.is_at(path):
            raise UserError(f"{path} holds no results; give the output folder of siamgap predict")
        self.path, self.journal, self.table = path, path / JOURNAL, path / TABLE
        self.request, self._format = read_request(self.journal)

    @staticmethod
    def is_at(path: Path) -> bool:
        """Whether a folder holds results."""
        return (path / JOURNAL).is_file()

    @classmethod
    def require_room(cls, path: Path, inputs: Collection[str]) -> None:
        """Refuse to start results among other files. Their study may be there, and their films if they are an input."""
        own = {STUDY, DROPPED} if key_of(path / DROPPED) in inputs else {STUDY}
        if not (cls.is_at(path) or (path.is_dir() and own.issuperset(it.name for it in children(path)))):
            require_empty(path)

    @classmethod
    @contextmanager
    def writing(cls, path: Path, request: Request) -> Iterator[Self]:
        """Lock a folder, and bring it to the present format. Only within this block may it be changed.

        Args:
            path: new or empty, or with the results of the same request, whatever their measurements.
            request: what decides the results.

        Raises:
            UserError: if writing would overwrite or mix with other results.
        """
        cls.require_room(path, request.inputs)
        with lock(path):
            if not cls.is_at(path):
                with atomic(path / JOURNAL) as partial:
                    partial.write_bytes(request_line(request))
            results = cls(path)
            results._take_up(request)
            yield results

    def films(self) -> list[FilmRecord]:
        """The finished files, in the table's order."""
        return self._identified(read_films(self.journal), is_strict=False)

    def find_film(self, film: FilmRecord) -> Path | None:
        """The file that a record is of, if it is still there and unchanged."""
        return next((it for it in places_of(film, self.path) if film.digest and is_unchanged(film, it)), None)

    @property
    def is_finished(self) -> bool:
        """Whether the last run came to its end. A store has none."""
        return self.request.served or (self.path / FINISHED).is_file()

    def cohort(self) -> list[str]:
        """The keys of the whole cohort's files, in order; none if the last run did not finish."""
        return json.loads((self.path / FINISHED).read_bytes()) if (self.path / FINISHED).is_file() else []

    def not_images(self) -> list[str]:
        """The files that a finished folder lists as no images."""
        if not (self.path / NOT_IMAGES).is_file():
            return []
        with (self.path / NOT_IMAGES).open(newline="", encoding="utf-8") as stream:
            return [from_cell(file) for file, *_ in csv.reader(stream)][1:]

    def add(self, film: FilmRecord, sync: bool = False) -> None:
        """Record a finished file; with ``sync``, on disk. If that fails, the folder is as it was, and can go on."""
        self._restore_table()
        rows = self._lines(film)
        with ExitStack() as undo:
            for path, line in ((self.journal, film_line(film)), (self.table, rows)):
                undo.callback(os.truncate, path, path.stat().st_size)
                _append(path, line, sync)
            undo.pop_all()

    def exchange(self, old: FilmRecord, new: FilmRecord) -> None:
        """Put a record in the place of another, on disk, and delete what belonged to that one alone."""
        self._restore_table()
        mark, rows = f'"key":"{old.key}"'.encode(), self.table.read_bytes().replace(self._lines(old), self._lines(new))
        with atomic(self.table) as table, atomic(self.journal) as journal, self.journal.open("rb") as lines:
            table.write_bytes(rows)
            journal.write_bytes(b"".join(film_line(new) if mark in line else line for line in lines))
            self.table.unlink()  # a kill between the two renames would leave a table that looks edited
        if new.key != old.key:
            for path in attachments(self.path, old.key).get(old.key, ()):
                path.unlink()

    def add_from(self, sources: Iterable[tuple[Self, FilmRecord]]) -> None:
        """Copy films of other folders, with their pictures, features and DICOM results."""
        files_in = cache(attachments)
        for other, film in sources:
            copies = {self.path / it.relative_to(other.path): it for it in files_in(other.path).get(film.key, ())}
            for target, source in copies.items():
                with atomic(target, sync=False) as partial:
                    shutil.copyfile(source, partial)
            self.add(migration.upgrade_attachments(film, copies, other._format))

    def stored_films(self) -> list[FilmRecord]:
        """:meth:`films` without a look at any file, for copying."""
        return list(read_films(self.journal))

    def follow(
        self, files: Mapping[str, str], passed_over: Collection[str] = ()
    ) -> tuple[list[FilmRecord], list[FilmRecord]]:
        """Start a run on the cohort's ``files``, by key. Give the records that still hold, and those that it drops."""
        stored, seen = self.stored_films(), set(self.cohort())
        self.mark_unfinished()
        valid = still_valid(self._identified(stored, is_strict=True), files, seen)
        valid = [film for film in valid if files.get(film.key) not in passed_over]
        if valid != stored:
            self.keep_only(valid)
        keys = {film.key for film in valid}
        return valid, [film for film in stored if film.key not in keys]

    def keep_only(self, films: Sequence[FilmRecord]) -> None:
        """Make these the folder's records, and leave no trace of any other."""
        with atomic(self.journal) as partial, partial.open("wb") as stream:
            stream.writelines([request_line(self.request), *map(film_line, films)])
            stream.flush()
            # Once there was room for the journal, but before it counts: a kill would leave a table that looks edited.
            for name in (TABLE, REPORT, FEATURES):
                (self.path / name).unlink(missing_ok=True)
        self._format = FORMAT
        self._tidy(films, self._missing_lines(films))

    def mark_unfinished(self) -> None:
        """Until :meth:`mark_finished`."""
        (self.path / FINISHED).unlink(missing_ok=True)

    def mark_finished(self, cohort: Sequence[str], not_images: Sequence[str]) -> None:
        """Note the keys of the whole cohort's files, and this folder's share of those that are no images."""
        if not_images:
            write_csv(self.path / NOT_IMAGES, ["file"], ([file] for file in not_images))
        else:
            (self.path / NOT_IMAGES).unlink(missing_ok=True)
        write_json(self.path / FINISHED, cohort)

    def _take_up(self, request: Request) -> None:
        stored = self.request
        if (name := request.difference(stored)) == "model":
            raise UserError(
                f"{self.path} holds results that differ in model; give the bundle of model {stored.model.version} "
                "with --bundle, or choose another output folder"
            )
        if name:
            raise UserError(f"{self.path} holds results that differ in {name}; choose another output folder")
        films = self.stored_films()
        missing = self._missing_lines(films)
        self.request = request.after(stored)
        if (self.request, self._format) == (stored, FORMAT):
            self._tidy(films, missing)
        else:
            files = attachments(self.path)
            self.keep_only([migration.upgrade_attachments(it, files.get(it.key, ()), self._format) for it in films])

    def _tidy(self, films: Sequence[FilmRecord], missing: bytes) -> None:
        keys = {film.key for film in films}
        for path in (path for key, paths in attachments(self.path).items() if key not in keys for path in paths):
            path.unlink()
        os.truncate(self.journal, self.journal.read_bytes().rfind(b"\n") + 1)
        _append(self.table, missing)

    def _restore_table(self) -> None:
        if not self.table.exists():  # somebody has moved it away
            with atomic(self.table) as partial:
                partial.write_bytes(self._missing_lines(read_films(self.journal)))

    def _lines(self, film: FilmRecord) -> bytes:
        return table_lines([film], self.request.measurements, self._columns)

    def _identified(self, films: Iterable[FilmRecord], is_strict: bool) -> list[FilmRecord]:
        return [migration.identify(film, self.path, self._format, is_strict) for film in films]

    @property
    def _columns(self) -> list[str]:
        return migration.stored_columns(list(table_columns(self.request.measurements)), self._format)

    def _missing_lines(self, films: Iterable[FilmRecord]) -> bytes:
        return missing_lines(self.table, films, self.request.measurements, self._columns)


def _append(path: Path, content: bytes, sync: bool = False) -> None:
    with path.open("ab") as stream:
        stream.write(content)
        if sync:
            stream.flush()
            os.fsync(stream.fileno())
