"""``siamgap predict`` in a thread, for a page to watch."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from monai_siamgap.app.folders import Folders
from monai_siamgap.app.notes import in_words, warnings_of

if TYPE_CHECKING:
    from monai_siamgap.inference import Grader

logger = logging.getLogger(__name__)
_MOST_NOTES = 20


@dataclass(frozen=True)
class Status:
    """How grading stands.

    Attributes:
        phase: ``waiting`` means that there are films which no run has been asked to grade.
        done, total: the files of the last run.
        error, notes: what it failed with, and its warnings.
        not_images: how many of its files were no images.
    """

    phase: Literal["idle", "waiting", "loading", "grading", "failed"] = "idle"
    done: int = 0
    total: int = 0
    error: str = ""
    notes: tuple[str, ...] = ()
    not_images: int = 0


class Grading:
    """Grades a folder's films into its results, whenever it is asked to. Any thread may use it.

    Attributes:
        is_importing: whether MONAI is being imported quickly, when no other thread may import anything.
    """

    def __init__(self, folders: Folders, bundle: Path | None = None) -> None:
        self._folders, self._bundle, self._lock = folders, bundle, threading.RLock()
        self._is_running, self._is_asked, self._has_new = False, False, folders.need_grading()
        self._last, self.is_importing = Status(), False

    @property
    def status(self) -> Status:
        with self._lock:
            if self._last.phase in ("loading", "grading"):
                return self._last
            if self._is_asked:
                return Status("loading")
            return Status("waiting") if self._has_new else self._last

    def begin(self, import_monai: Callable[[], None]) -> None:
        """Load the model if there are films to grade or none yet, and grade those that there are."""
        with self._lock:
            self._is_asked = self._has_new
            if self._has_new or (self._folders.films and not self._folders.films.exists()):
                self.is_importing = True
                self._start(import_monai)

    def note_new_film(self) -> None:
        self._has_new = True

    def ask(self) -> None:
        """Grade what is new, after any run that is under way."""
        with self._lock:
            self._is_asked = True
            if not self._is_running:
                self._start(lambda: None)

    def _start(self, import_monai: Callable[[], None]) -> None:
        self._is_running = True
        threading.Thread(target=self._work, args=(import_monai,), daemon=True).start()

    @cached_property
    def _grader(self) -> "Grader":
        from monai_siamgap import Grader

        return Grader(self._bundle)

    def _work(self, import_monai: Callable[[], None]) -> None:
        try:
            import_monai()
            self.is_importing = False
            _ = self._grader
        except Exception as error:  # a run will meet it again
            self.is_importing, self._last = False, Status("failed", error=in_words(error))
        while self._take_request():
            self._last = self._run()

    def _take_request(self) -> bool:
        with self._lock:
            self._is_running, self._is_asked = self._is_asked, False
            if self._is_running:
                self._has_new, self._last = False, Status("loading")
            return self._is_running

    def _run(self) -> Status:
        def progress(done: int, total: int) -> None:
            self._last = Status("grading", done, total)

        results, films = self._folders
        with warnings_of("prediction") as notes:
            try:
                from monai_siamgap import predict

                summary = predict(films or [], results, self._grader, progress=progress)
            except Exception as error:
                logger.error("Grading has stopped. The page says why.")
                return replace(self._last, phase="failed", error=in_words(error), notes=tuple(notes[:_MOST_NOTES]))
        logger.info("Knees graded: %d. Knees or files refused: %d.", summary.graded, summary.refused)
        return replace(self._last, phase="idle", notes=tuple(notes[:_MOST_NOTES]), not_images=len(summary.not_images))
