"""The films that the service keeps, and the queue of those that wait for their results."""

import os
import threading
import time
from collections import Counter, OrderedDict
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

from monai_siamgap.files import atomic, children
from monai_siamgap.results.journal import Entry
from monai_siamgap.service.durability import make_folder, mark, sync_folder
from monai_siamgap.service.naming import FILMS, film_key, film_name, film_path

_BATCH = 8
_PROBE_BYTES = 2**20


class QueuedFilm:
    """A film's place in the queue: a file ``TIME-SOURCE-NAME`` without content.

    Attributes:
        film: the film's path from the store.
        key: that of its entry.
        is_upload: whether it came by HTTP, and not by C-STORE.
        answer: gets the film's entry.
    """

    def __init__(self, path: Path) -> None:
        _, source, name = path.name.split("-", 2)
        self.path, self.film, self.key, self.is_upload = path, film_path(name), film_key(name), source == "http"
        self.answer: Future[Entry] = Future()

    @property
    def attempts(self) -> int:
        """How often work on the film began and never ended. It is the file's length, which a full disk can change."""
        return self.path.stat().st_size

    def count_attempts(self, change: int) -> None:
        os.truncate(self.path, self.attempts + change)


class Inbox:
    """Any thread may add films, and one takes them.

    Args:
        store: the results folder, which gets the films.
        tickets: a folder for the queue.
        keep_days: how long a film stays after it last arrived. One that waits is never deleted.

    Attributes:
        trouble: why the last film could not be written, until the disk works again.
    """

    def __init__(self, store: Path, tickets: Path, keep_days: float) -> None:
        self.trouble = ""
        self._store, self._tickets, self._keep_seconds = store, make_folder(tickets), keep_days * 86400
        self._disk, self._changed = threading.RLock(), threading.Condition()
        self._queues: dict[bool, OrderedDict[QueuedFilm, None]] = {True: OrderedDict(), False: OrderedDict()}
        self._wanted: Counter[Path] = Counter()
        for path in children(tickets):
            self._enqueue(QueuedFilm(path))

    def __len__(self) -> int:
        return sum(map(len, self._queues.values()))

    def add(self, content: bytes, ending: str, is_upload: bool) -> QueuedFilm:
        """Queue a film. Once this returns, the film and its place in the queue are on disk.

        Raises:
            OSError: if they are not.
        """
        name = film_name(content, ending)
        with self._disk:
            ticket = QueuedFilm(self._tickets / f"{time.time_ns()}-{'http' if is_upload else 'dicom'}-{name}")
            try:
                self._write(self._store / ticket.film, content)
                mark(ticket.path)
            except OSError as error:
                self.trouble = error.strerror or type(error).__name__
                ticket.path.unlink(missing_ok=True)
                raise
            self.trouble = ""
            self._enqueue(ticket)
        return ticket

    def first(self, timeout: float) -> list[QueuedFilm]:
        """The next few tickets, which stay until they are closed. Uploads come first, since somebody waits for them.

        A film whose work was cut short comes alone, so that it cannot take others with it again.
        """
        with self._changed:
            self._changed.wait_for(lambda: len(self), timeout)
            tickets = list(islice(self._queues[True] or self._queues[False], _BATCH))
        return list(takewhile(lambda it: not it.attempts, tickets)) or tickets[:1]

    def interrupted(self) -> list[QueuedFilm]:
        """The tickets whose work was cut short."""
        with self._changed:
            return [ticket for queue in self._queues.values() for ticket in queue if ticket.attempts]

    def close(self, ticket: QueuedFilm, keep_film: bool) -> None:
        """Take a ticket out, once its film's results are on disk."""
        with self._disk:
            ticket.path.unlink()
            with self._changed:
                del self._queues[ticket.is_upload][ticket]
            self._wanted[ticket.film] -= 1
            if not self._wanted[ticket.film]:
                del self._wanted[ticket.film]
                if not (keep_film and self._keep_seconds):
                    (self._store / ticket.film).unlink(missing_ok=True)

    def expire(self) -> int:
        """Delete the films that are past their time, and what a kill left half-written. Returns how many."""
        deleted, oldest = 0, time.time() - self._keep_seconds
        for path in (self._store / FILMS).glob("?/?/*"):
            with self._disk, suppress(FileNotFoundError):
                is_due = path.suffix == ".partial" or path.stat().st_mtime < oldest
                if is_due and path.relative_to(self._store) not in self._wanted:
                    path.unlink()
                    deleted += 1
        return deleted

    def probe(self) -> None:
        """Forget the :attr:`trouble` if the disk takes a file again."""
        if self.trouble:
            with suppress(OSError), atomic(self._tickets / ".probe") as partial:
                partial.write_bytes(bytes(_PROBE_BYTES))
                self.trouble = ""
            (self._tickets / ".probe").unlink(missing_ok=True)

    def _write(self, path: Path, content: bytes) -> None:
        if path.is_file():
            path.touch()
        else:
            make_folder(path.parent)
            with atomic(path) as partial:
                partial.write_bytes(content)
        sync_folder(path.parent)

    def _enqueue(self, ticket: QueuedFilm) -> None:
        self._wanted[ticket.film] += 1
        with self._changed:
            self._queues[ticket.is_upload][ticket] = None
            self._changed.notify()
