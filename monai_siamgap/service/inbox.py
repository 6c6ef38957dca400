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
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.service.durability import make_folder, mark, sync_folder
from monai_siamgap.service.naming import FILMS, film_key, film_name, film_path

_BATCH = 8
_FIRST_PAUSE, _LONGEST_PAUSE = 1, 300
_PROBE_BYTES = 2**20


class QueuedFilm:
    """A film's place in the queue: a file ``TIME-SOURCE-NAME`` without content.

    Attributes:
        film: the film's path from the store.
        key: that of its record.
        is_upload: whether it came by HTTP, and not by C-STORE.
        answer: gets the film's record, or the first error that keeps it waiting.
        comes_alone: whether work on it, or on a batch that it was in, has failed.
        fault: the kind of error that last kept it from being graded, if any.
        due, pause: the monotonic time before which it is not tried again, and the seconds of its next wait.
    """

    def __init__(self, path: Path) -> None:
        _, source, name = path.name.split("-", 2)
        self.path, self.film, self.key, self.is_upload = path, film_path(name), film_key(name), source == "http"
        self.answer: Future[FilmRecord] = Future()
        self.comes_alone, self.fault, self.due, self.pause = False, "", 0.0, _FIRST_PAUSE

    @property
    def attempts(self) -> int:
        """How often work on the film began and never ended. It is the file's length, which a full disk can change."""
        return self.path.stat().st_size

    def tell(self, outcome: FilmRecord | Exception) -> None:
        """Answer whoever uploaded the film, unless that has been done."""
        if self.answer.done():
            return
        if isinstance(outcome, Exception):
            self.answer.set_exception(outcome)
        else:
            self.answer.set_result(outcome)

    def count_attempts(self, change: int) -> None:
        os.truncate(self.path, self.attempts + change)


class Inbox:
    """Any thread may add films, and one takes them.

    Args:
        store: the results folder, which gets the films.
        queue: a folder for the queue.
        keep_days: how long a film stays after it last arrived. One that waits is never deleted.

    Attributes:
        trouble: why the last film could not be written, until the disk works again.
    """

    def __init__(self, store: Path, queue: Path, keep_days: float) -> None:
        self.trouble = ""
        self._store, self._folder, self._keep_seconds = store, make_folder(queue), keep_days * 86400
        self._disk, self._changed = threading.RLock(), threading.Condition()
        self._queues: dict[bool, OrderedDict[QueuedFilm, None]] = {True: OrderedDict(), False: OrderedDict()}
        self._wanted: Counter[Path] = Counter()
        for path in children(queue):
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
            item = QueuedFilm(self._folder / f"{time.time_ns()}-{'http' if is_upload else 'dicom'}-{name}")
            try:
                self._write(self._store / item.film, content)
                mark(item.path)
            except OSError as error:
                self.trouble = error.strerror or type(error).__name__
                item.path.unlink(missing_ok=True)
                raise
            self.trouble = ""
            self._enqueue(item)
        return item

    def first(self, timeout: float) -> list[QueuedFilm]:
        """The next few films, which stay until they are closed. Uploads come first, since somebody waits for them.

        A film whose work was cut short or failed comes alone, so that it cannot take others with it again.
        """
        with self._changed:
            queued = self._changed.wait_for(lambda: self._due(is_upload=True) or self._due(is_upload=False), timeout)
        return list(takewhile(lambda it: not (it.attempts or it.comes_alone), queued)) or queued[:1]

    def postpone(self, item: QueuedFilm, fault: str) -> None:
        """Put a film behind the others, and leave it for a pause that doubles each time."""
        with self._changed:
            item.comes_alone, item.fault = True, fault
            item.due, item.pause = time.monotonic() + item.pause, min(2 * item.pause, _LONGEST_PAUSE)
            self._queues[item.is_upload].move_to_end(item)

    def fault(self) -> str:
        """The kind of error for which a film waits, if one does."""
        with self._changed:
            return next((it.fault for queue in self._queues.values() for it in queue if it.fault), "")

    def interrupted(self) -> list[QueuedFilm]:
        """The films whose work was cut short."""
        with self._changed:
            return [item for queue in self._queues.values() for item in queue if item.attempts]

    def close(self, item: QueuedFilm, keep_film: bool) -> None:
        """Take a film out of the queue, once its results are on disk."""
        with self._disk:
            item.path.unlink()
            with self._changed:
                del self._queues[item.is_upload][item]
            self._wanted[item.film] -= 1
            if not self._wanted[item.film]:
                del self._wanted[item.film]
                if not (keep_film and self._keep_seconds):
                    (self._store / item.film).unlink(missing_ok=True)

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
            with suppress(OSError), atomic(self._folder / ".probe") as partial:
                partial.write_bytes(bytes(_PROBE_BYTES))
                self.trouble = ""
            (self._folder / ".probe").unlink(missing_ok=True)

    def _due(self, is_upload: bool) -> list[QueuedFilm]:
        return list(islice((it for it in self._queues[is_upload] if it.due <= time.monotonic()), _BATCH))

    def _write(self, path: Path, content: bytes) -> None:
        if path.is_file():
            path.touch()
        else:
            make_folder(path.parent)
            with atomic(path) as partial:
                partial.write_bytes(content)
        sync_folder(path.parent)

    def _enqueue(self, item: QueuedFilm) -> None:
        self._wanted[item.film] += 1
        with self._changed:
            self._queues[item.is_upload][item] = None
            self._changed.notify()
