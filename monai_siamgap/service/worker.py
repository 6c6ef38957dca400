"""Takes films from the inbox, grades them, and hands their results to the outbox."""

import logging
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext

from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.inference.finding import FilmResult, Finding
from monai_siamgap.inference.grader import Grader
from monai_siamgap.results.journal import Entry
from monai_siamgap.service.inbox import QueuedFilm
from monai_siamgap.service.store import Store

logger = logging.getLogger(__name__)
Watch = Callable[[Callable[[], None]], AbstractContextManager]

# After so many unfinished attempts a film is refused; after twice as many, without a look at its tags.
_ATTEMPTS = 3
_CRASHED = "reading the file crashed or stalled the service; export it again, uncompressed"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10


class Worker:
    """The one user of the grader.

    An attempt is counted on disk before a film is opened, so a film that ends the process cannot do so for ever.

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
        with self._surviving():
            for ticket in self._store.inbox.interrupted():
                self._work([ticket])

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
            else:  # without the error's text, which could name the patient
                frames = "".join(traceback.format_tb(error.__traceback__))
                logger.error("Work on a film failed with %s:\n%s", type(error).__name__, frames)
            self._stop.wait(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        else:
            if self.trouble:
                logger.info("Results can be written again.")
            self.trouble, self._pause = "", _FIRST_PAUSE

    def _work(self, tickets: Sequence[QueuedFilm]) -> None:
        begun: list[QueuedFilm] = []
        try:
            for ticket in tickets:
                entry = self._store.index.get(ticket.key)
                is_owed = self._sends and not ticket.is_upload and ticket.attempts < _ATTEMPTS
                if entry and not (is_owed and not self._store.outbox.has_report(ticket.key)):
                    self._finish(ticket, entry, is_new=False)
                else:
                    ticket.count_attempts(+1)
                    begun.append(ticket)
            self._grade(begun)
        except Exception as error:
            if not _disk_failure(error):
                begun.clear()  # these attempts count
                raise
            for ticket in (it for it in tickets if not it.answer.done()):  # an upload need not wait for the disk
                answer, ticket.answer = ticket.answer, Future()
                answer.set_exception(OSError(*error.args))
            raise
        finally:
            for ticket in (it for it in begun if it.path.exists()):
                ticket.count_attempts(-1)

    def _grade(self, tickets: Sequence[QueuedFilm]) -> None:
        def blame() -> None:
            """A crash or a hang weighs more than a kill, if only one film can have caused it."""
            if len(tickets) == 1:
                tickets[0].count_attempts(+1)

        paths = [self._store.folder / ticket.film for ticket in tickets]
        readings = self._grader.read(paths, explain=True)
        for ticket, path in zip(tickets, paths, strict=True):
            with self._watch(blame):
                if ticket.attempts <= _ATTEMPTS:
                    reading = next(readings)
                else:
                    reading = FilmResult(path, None, [Finding(str(path), Refusal(ReasonCode.DAMAGED, _CRASHED))])
                add = self._store.add if ticket.attempts <= 2 * _ATTEMPTS else self._store.add_unopened
                films = len(self._store.index)
                entry = add(reading, ticket.key)
                self._finish(ticket, entry, is_new=len(self._store.index) > films)
            if self._stop.is_set():
                break

    def _finish(self, ticket: QueuedFilm, entry: Entry, is_new: bool) -> None:
        if self._sends and "key" in entry and not ticket.is_upload:
            self._store.outbox.add(entry["key"])
        self._store.inbox.close(ticket, keep_film=entry.get("key") == ticket.key)
        ticket.answer.set_result(entry)
        if is_new:
            logger.info("%s: %s", entry["rows"][0]["file"], ", ".join(map(_outcome, entry["rows"])))
            for reason in entry.get("unwritten", ()):
                logger.warning("%s: %s", entry["rows"][0]["file"], reason)
        elif "key" in entry:
            logger.info("%s: sent again, and stored once", entry["rows"][0]["file"])
        else:
            logger.info("Passed over an object that is no radiograph, or is one of the service's own results.")


def _outcome(row: dict) -> str:
    return f"refused ({row['reason_code']})" if row["reason"] else "graded"


def _disk_failure(error: Exception) -> str:
    """The system's words for it; empty for any other error, such as an ``OSError`` of Pillow's about a picture."""
    return (error.strerror or "") if isinstance(error, OSError) and error.errno else ""
