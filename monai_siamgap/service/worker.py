"""Takes films from the inbox, grades them, and hands their results to the outbox."""

import logging
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from monai_siamgap.anatomy import FilmResult, Finding
from monai_siamgap.errors import ReasonCode
from monai_siamgap.inference import Grader
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.service.inbox import QueuedFilm
from monai_siamgap.service.store import Store

logger = logging.getLogger(__name__)
Watch = Callable[[Callable[[], None]], AbstractContextManager]

# After so many unfinished attempts a film is refused; after twice as many, without a look at its tags.
_ATTEMPTS = 3
_CRASHED = Finding(
    reason_code=ReasonCode.DAMAGED,
    reason="reading the file crashed or stalled the service; export it again, uncompressed",
)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10


class GradingError(RuntimeError):
    """Work on a film failed through no fault of its own. The text is the kind of error."""


class Worker:
    """The one user of the grader.

    An attempt is counted on disk before a film is opened, so a film that ends the process cannot do so for ever.
    An exception counts against no film, since it is the machine's or this package's: the film waits.

    Args:
        store: has the inbox, and gets the results.
        grader: of the store's model.
        sends: whether there is a PACS to queue results for.
        stop: ends :meth:`run` after the present film.
        watch: a :class:`Watchdog`, if the process is the service's own.

    Attributes:
        trouble: why results cannot be written, for as long as that lasts.
    """

    def __init__(
        self, store: Store, grader: Grader, sends: bool, stop: threading.Event, watch: Watch = nullcontext
    ) -> None:
        self.trouble, self._pause = "", _FIRST_PAUSE
        self._store, self._grader, self._sends, self._stop, self._watch = store, grader, sends, stop, watch

    def resume(self) -> None:
        """Finish the films that were in work when the process last ended.

        Do so before the ports open: whoever kills a running service then never hits the same film twice.
        """
        for item in self._store.inbox.interrupted():
            with self._surviving():
                self._work([item])

    def run(self) -> None:
        while not self._stop.is_set():
            with self._surviving():
                self._work(self._store.inbox.first(timeout=0.25))
                self._store.tidy()

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if cause := _disk_failure(error):
                if cause != self.trouble:
                    logger.error("Results cannot be written: %s. Films wait until that is mended.", cause)
                self.trouble = cause
            else:
                _log_failure("Keeping the store", error)
            self._stop.wait(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        else:
            if self.trouble:
                logger.info("Results can be written again.")
            self.trouble, self._pause = "", _FIRST_PAUSE

    def _work(self, queued: Sequence[QueuedFilm]) -> None:
        try:
            self._attempt(queued)
        except Exception as error:
            waiting = [item for item in queued if item.path.exists()]
            if _disk_failure(error):  # no other film would fare better
                for item in waiting:
                    item.tell(OSError(*error.args))
                raise
            self._put_off(waiting, error)

    def _put_off(self, waiting: Sequence[QueuedFilm], error: Exception) -> None:
        if len(waiting) != 1:
            _log_failure(f"Work on {len(waiting)} films, which are now tried one by one,", error)
            for item in waiting:
                item.comes_alone = True
            return
        (item,), kind = waiting, _kind_of(error)
        if kind != item.fault:
            _log_failure(f"{item.film} waits, and is tried again. Work on it", error)
        self._store.inbox.postpone(item, kind)
        item.tell(GradingError(kind))

    def _attempt(self, queued: Sequence[QueuedFilm]) -> None:
        begun: list[QueuedFilm] = []
        try:
            for item in queued:
                film = self._store.index.get(item.key)
                is_owed = self._sends and not item.is_upload and item.attempts < _ATTEMPTS
                if film and not (is_owed and not self._store.outbox.has_report(item.key)):
                    self._finish(item, film, is_new=False)
                else:
                    item.count_attempts(+1)
                    begun.append(item)
            self._grade(begun)
        finally:
            for item in (it for it in begun if it.path.exists()):
                item.count_attempts(-1)

    def _grade(self, queued: Sequence[QueuedFilm]) -> None:
        def blame() -> None:
            """A crash or a hang weighs more than a kill, if only one film can have caused it."""
            if len(queued) == 1:
                queued[0].count_attempts(+1)

        paths = [self._store.folder / item.film for item in queued]
        results = self._grader.read(paths, explain=True)
        for item, path in zip(queued, paths, strict=True):
            with self._watch(blame):
                attempts = item.attempts
                try:
                    result = next(results) if attempts <= _ATTEMPTS else FilmResult(path, str(path), None, [_CRASHED])
                    if attempts <= 2 * _ATTEMPTS:
                        _ = result.header  # a refused film's is read only now
                except OSError as error:  # it must not pass for a store that cannot be written
                    raise GradingError(_kind_of(error)) from error
                add = self._store.add if attempts <= 2 * _ATTEMPTS else self._store.add_unopened
                films = len(self._store.index)
                film = add(result, item.key)
                self._finish(item, film, is_new=len(self._store.index) > films)
            if self._stop.is_set():
                break

    def _finish(self, item: QueuedFilm, film: FilmRecord, is_new: bool) -> None:
        if self._sends and film.key and not item.is_upload:
            self._store.outbox.add(film.key)
        self._store.inbox.close(item, keep_film=film.key == item.key)
        item.tell(film)
        if is_new:
            outcomes = (f"refused ({knee.reason_code})" if knee.reason else "graded" for knee in film.knees)
            logger.info("%s: %s", film.file, ", ".join(outcomes))
            for reason in film.unwritten:
                logger.warning("%s: %s", film.file, reason)
        elif film.key:
            logger.info("%s: sent again, and stored once", film.file)
        else:
            logger.info("Passed over an object that is no radiograph, or is one of the service's own results.")


def _log_failure(what: str, error: Exception) -> None:
    frames = "".join(traceback.format_tb((error.__cause__ or error).__traceback__))
    logger.error("%s failed with %s:\n%s", what, _kind_of(error), frames)


def _kind_of(error: Exception) -> str:
    """Without the error's text, which could name the patient."""
    if isinstance(error, GradingError):
        return str(error)
    return type(error).__name__ + (f" ({cause})" if (cause := _disk_failure(error)) else "")


def _disk_failure(error: Exception) -> str:
    """The system's words for it; empty for any other error, such as an ``OSError`` of Pillow's about a picture."""
    return (error.strerror or "") if isinstance(error, OSError) and error.errno else ""
