"""The films that the service keeps, and the queue of those that wait for their results."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from monai_siamgap.files import atomic
from monai_siamgap.radiographs.tags import header_if_any, text
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.service.database import Database
from monai_siamgap.service.durability import make_folder, sync_folder
from monai_siamgap.service.naming import FILMS, film_key, film_name, film_path, film_pattern, instance_hash

_BATCH = 8
_FIRST_PAUSE, _LONGEST_PAUSE = 1, 300
_PROBE_BYTES = 2**20


class QueuedFilm(NamedTuple):
    """A row of the inbox.

    Attributes:
        id: its place in the queue.
        name: of the film's file.
        instance: its :func:`instance_hash`.
        is_upload: whether it came by HTTP, and not by C-STORE.
        attempts: how often work on it failed, or was cut short.
        fault: what last kept it from being graded, if anything.
    """

    id: int
    name: str
    instance: str | None
    is_upload: bool
    attempts: int
    fault: str

    @property
    def key(self) -> str:
        """That of its record."""
        return film_key(self.name)

    @property
    def film(self) -> Path:
        """Its path from the store."""
        return film_path(self.name)


class Inbox:
    """Any thread may add films, and one takes them.

    Args:
        store: the results folder, which gets the films.
        database: has the queue.
        keep_days: how long a film stays after it last arrived. One that waits is never deleted.

    Attributes:
        trouble: why the last film could not be written, until the disk works again.
    """

    def __init__(self, store: Path, database: Database, keep_days: float) -> None:
        self.trouble = ""
        self._store, self._sql, self._keep_seconds = store, database, keep_days * 86400
        self._disk, self._arrived = threading.RLock(), threading.Event()
        self._answers: dict[int, Future[FilmRecord]] = {}
        with suppress(OSError):  # whoever starts the service may have mended the fault
            self._sql("UPDATE inbox SET due = 0 WHERE fault != ''")

    def __len__(self) -> int:
        return self._sql.value("SELECT count(*) FROM inbox")

    def add(self, content: bytes, ending: str, is_upload: bool) -> Future[FilmRecord]:
        """Queue a film. Once this returns, the film and its place in the queue are on disk.

        Returns:
            What gets the film's record, or the first error that keeps it waiting.

        Raises:
            OSError: if they are not on disk.
        """
        name, answer = film_name(content, ending), Future[FilmRecord]()
        with self._disk:
            try:
                self._write(self._store / film_path(name), content)
                self._answers[self._enqueue(name, is_upload)] = answer
            except OSError as error:
                self.trouble = error.strerror or type(error).__name__
                raise
            self.trouble = ""
        return answer

    def add_again(self, name: str) -> None:
        """Queue a film once more, if it is still kept."""
        with self._disk:
            if self.has(name) and not self._is_queued(name):
                self._enqueue(name, is_upload=False)

    def has(self, name: str) -> bool:
        """Whether a film is still kept."""
        return (self._store / film_path(name)).is_file()

    def first(self, timeout: float) -> list[QueuedFilm]:
        """The next few films, which stay until they are closed. Uploads come first, since somebody waits for them.

        A film whose work failed or was cut short comes alone and last, so that it cannot take others with it. But
        none overtakes a film of its own UID, since the order of arrival tells which corrects which.
        """
        self._arrived.clear()
        if not (due := self._due()) and self._arrived.wait(timeout):
            due = self._due()
        return list(takewhile(lambda it: not it.attempts and it.is_upload == due[0].is_upload, due)) or due[:1]

    @contextmanager
    def working_on(self, films: Sequence[QueuedFilm]) -> Iterator[None]:
        """Count an attempt beforehand, so that a film which ends the process waits longer after each start."""
        with self._sql.transaction():
            for it in films:
                self._sql("UPDATE inbox SET attempts = attempts + 1, due = ? WHERE id = ?", _next_try(it, 1), it.id)
        try:
            yield
        finally:
            with suppress(OSError), self._sql.transaction():
                for it in films:
                    self._sql("UPDATE inbox SET attempts = ?, due = 0 WHERE id = ? AND fault = ''", it.attempts, it.id)

    def postpone(self, film: QueuedFilm, fault: str) -> None:
        """Leave a film for a pause that doubles each time."""
        self._sql("UPDATE inbox SET fault = ?, due = ? WHERE id = ?", fault, _next_try(film), film.id)

    def faults(self) -> list[tuple[str, int]]:
        """Each cause for which films wait, and their number."""
        rows = self._sql("SELECT fault, count(*) FROM inbox WHERE fault != '' OR attempts > 2 GROUP BY fault")
        return [(fault or "repeated ends of the service", count) for fault, count in rows]

    def tell(self, film: QueuedFilm, outcome: FilmRecord | Exception) -> None:
        """Answer whoever added a film, unless that has been done."""
        with self._disk:
            answer = self._answers.pop(film.id, None)
        if answer and isinstance(outcome, Exception):
            answer.set_exception(outcome)
        elif answer and isinstance(outcome, FilmRecord):
            answer.set_result(outcome)

    def close(self, film: QueuedFilm, keep: bool) -> None:
        """Take a film out of the queue, once its results are on disk."""
        with self._disk:
            self._sql("DELETE FROM inbox WHERE id = ?", film.id)
            if not (keep and self._keep_seconds):
                self.delete(film.key)

    def delete(self, key: str) -> None:
        """Delete a film, unless it waits."""
        with self._disk:
            for path in self._store.glob(film_pattern(key)):
                if not self._is_queued(path.name):
                    path.unlink()

    def expire(self) -> int:
        """Delete the films that are past their time, and what a kill left half-written. Returns how many.

        This writes nothing, so it works on a full disk.
        """
        deleted, oldest = 0, time.time() - self._keep_seconds
        for path in (self._store / FILMS).glob("?/?/*"):
            with self._disk, suppress(FileNotFoundError):
                if (path.suffix == ".partial" or path.stat().st_mtime < oldest) and not self._is_queued(path.name):
                    path.unlink()
                    deleted += 1
        return deleted

    def probe(self) -> None:
        """Forget the :attr:`trouble` if the disk takes a file again."""
        if self.trouble:
            with suppress(OSError), atomic(self._store / ".probe") as partial:
                partial.write_bytes(bytes(_PROBE_BYTES))
                self.trouble = ""
            (self._store / ".probe").unlink(missing_ok=True)

    def _due(self) -> list[QueuedFilm]:
        rows = self._sql(
            "SELECT id, name, instance, is_upload, attempts, fault FROM inbox AS own WHERE due <= ? "
            "AND NOT EXISTS (SELECT 1 FROM inbox WHERE instance = own.instance AND id < own.id) "
            "ORDER BY attempts > 0, is_upload DESC, due, id LIMIT ?",
            *(time.time(), _BATCH),
        )
        return list(map(QueuedFilm._make, rows))

    def _is_queued(self, name: str) -> bool:
        return bool(self._sql("SELECT 1 FROM inbox WHERE name = ?", name))

    def _write(self, path: Path, content: bytes) -> None:
        if path.is_file():
            path.touch()
        else:
            make_folder(path.parent)
            with atomic(path) as partial:
                partial.write_bytes(content)
        sync_folder(path.parent)

    def _enqueue(self, name: str, is_upload: bool) -> int:
        instance = instance_hash(text(header_if_any(self._store / film_path(name)), "SOPInstanceUID"))
        with self._sql.transaction():
            self._sql("INSERT INTO inbox (name, instance, is_upload) VALUES (?, ?, ?)", name, instance, is_upload)
            number = self._sql.value("SELECT last_insert_rowid()")
        self._arrived.set()
        return number


def _next_try(film: QueuedFilm, free_attempts: int = 0) -> float:
    doublings = min(film.attempts - free_attempts, 30)
    return time.time() + min(_FIRST_PAUSE * 2**doublings, _LONGEST_PAUSE) if doublings >= 0 else 0
