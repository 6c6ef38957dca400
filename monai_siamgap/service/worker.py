"""Takes films from the inbox, grades them, and hands their results to the outbox."""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.inference import Grader
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.service.inbox import QueuedFilm
from monai_siamgap.service.store import Store

logger = logging.getLogger(__name__)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10


class GradingError(RuntimeError):
    """Work on a film failed through no fault of its own. The text is the kind of error."""


class Worker:
    """The one user of the grader. An exception is the machine's or this package's, and refuses no film: it waits.

    Args:
        store: has the inbox, and gets the results.
        grader: of the store's model.
        sends: whether there is a PACS to queue results for.
        stop: ends :meth:`run` after the present film.

    Attributes:
        trouble: why results cannot be written, for as long as that lasts.
        active_at: the monotonic time at which it last finished a film, or had none.
    """

    def __init__(self, store: Store, grader: Grader, sends: bool, stop: threading.Event) -> None:
        self.trouble, self.active_at = "", time.monotonic()
        self._store, self._grader, self._sends, self._stop = store, grader, sends, stop

    def run(self) -> None:
        store, pause = self._store, _FIRST_PAUSE
        steps: list[Callable[[], None]] = [
            lambda: store.expire(is_full=bool(self.trouble or store.inbox.trouble)),
            lambda: self._work(store.inbox.first(timeout=0.25)),
            store.renew_report,
        ]
        while not self._stop.is_set():
            trouble = max(map(_trouble_with, steps))
            if trouble and trouble != self.trouble:
                logger.error("Results cannot be written: %s. Films wait until that is mended.", trouble)
            elif self.trouble and not trouble:
                logger.info("Results can be written again.")
            self.trouble, self.active_at = trouble, time.monotonic()
            if trouble:
                self._stop.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE) if trouble else _FIRST_PAUSE

    def stop(self) -> None:
        """End :meth:`run`, without waiting for a decoder that stalls."""
        self._stop.set()
        self._store.decoders.interrupt()

    def _work(self, queued: Sequence[QueuedFilm]) -> None:
        try:
            if fresh := [item for item in queued if not self._finish_if_known(item)]:
                with self._store.inbox.working_on(fresh), closing(in_order(self._examine, fresh)) as outcomes:
                    for item, outcome in zip(fresh, outcomes, strict=True):
                        if self._stop.is_set():
                            break
                        self._conclude(item, outcome)
        except OSError as error:  # the store's, so no other film would fare better
            for item in queued:
                self._store.inbox.tell(item, OSError(*error.args))
            raise

    def _finish_if_known(self, item: QueuedFilm) -> bool:
        """The same bytes need not be read again, unless the PACS is owed results that are gone."""
        if not (film := self._store.index.get(item.key)):
            return False
        if self._sends and not item.is_upload and film.key == item.key and self._store.outbox.lacks_results(film.key):
            return False
        self._finish(item, film, is_new=False)
        return True

    def _examine(self, item: QueuedFilm) -> FilmResult | Exception:
        try:
            return self._grader.examine([self._store.read(item.film)], explain=True)[0]
        except Exception as error:
            return error

    def _conclude(self, item: QueuedFilm, outcome: FilmResult | Exception) -> None:
        self.active_at = time.monotonic()
        if isinstance(outcome, Exception):
            return self._put_off(item, outcome)
        try:
            is_new = not self._store.index.get(item.key)
            film = self._store.add(outcome, item.key)
        except Exception as error:
            if _disk_failure(error):
                raise
            return self._put_off(item, error)
        return self._finish(item, film, is_new and film.key == item.key)

    def _put_off(self, item: QueuedFilm, error: Exception) -> None:
        if (kind := _kind_of(error)) != item.fault:
            _log_failure(f"{item.film} waits, and is tried again. Work on it", error)
        self._store.inbox.postpone(item, kind)
        self._store.inbox.tell(item, GradingError(kind))

    def _finish(self, item: QueuedFilm, film: FilmRecord, is_new: bool) -> None:
        """A kill may have cut this short, so each step can be repeated."""
        store, is_outdated = self._store, any(item.key == it.key for it in film.replaced)
        in_pacs = [it for it in film.replaced if store.outbox.withdraw(it.key)]
        if self._sends and film.key and not item.is_upload and not is_outdated:
            store.outbox.add(Path(film.file).name, item.instance)
        for earlier in film.replaced:
            store.inbox.delete(earlier.key)
        store.inbox.close(item, keep=film.key == item.key)
        store.inbox.tell(item, film)
        _log_outcome(film, is_new)
        if in_pacs:
            logger.warning(
                "%s: the results of the version that it corrects are still in the PACS, under that version's patient "
                "and study. Delete them there.",
                film.file,
            )


def _log_outcome(film: FilmRecord, is_new: bool) -> None:
    if not film.key:
        logger.info("Passed over an object that is no radiograph, shows another body part, or is a result.")
    elif not is_new:
        logger.info("%s: this film or an earlier version of it was sent again, and nothing changes", film.file)
    else:
        outcomes = (f"refused ({knee.reason_code})" if knee.reason else "graded" for knee in film.knees)
        correction = "; it is a correction, and replaces the earlier version's rows" if film.replaced else ""
        logger.info("%s: %s%s", film.file, ", ".join(outcomes), correction)
        for reason in film.unwritten:
            logger.warning("%s: %s", film.file, reason)


def _trouble_with(step: Callable[[], None]) -> str:
    try:
        step()
    except Exception as error:
        if not _disk_failure(error):
            _log_failure("Keeping the store", error)
        return _disk_failure(error) or _kind_of(error)
    return ""


def _log_failure(what: str, error: Exception) -> None:
    in_decoder = [note for note in getattr(error, "__notes__", ()) if note.startswith("  File ")]
    frames = "".join([*traceback.format_tb(error.__traceback__), *in_decoder])
    logger.error("%s failed with %s:\n%s", what, _kind_of(error), frames)


def _kind_of(error: Exception) -> str:
    """Without the error's text, which could name the patient."""
    return type(error).__name__ + (f" ({cause})" if (cause := _disk_failure(error)) else "")


def _disk_failure(error: Exception) -> str:
    """The system's words for it; empty for any other error, such as an ``OSError`` of Pillow's about a picture."""
    return (error.strerror or "") if isinstance(error, OSError) and error.errno else ""
