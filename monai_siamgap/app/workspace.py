"""One reader's way from films to a summary, and what may be shown at each point of it."""

import threading
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from monai_siamgap.app.choices import changing_choices, read_choices
from monai_siamgap.app.drops import MOST_BYTES
from monai_siamgap.app.folders import Folders
from monai_siamgap.app.grading import Grading
from monai_siamgap.app.session import ReviewSession
from monai_siamgap.app.study_folder import StudyFolder
from monai_siamgap.errors import UserError
from monai_siamgap.files import short_hash
from monai_siamgap.labels.readers import reader_key
from monai_siamgap.outputs.page import results_page
from monai_siamgap.results import ResultsFolder

Mode = Literal["undecided", "blind", "grades"]
_NO_ROWS: dict[str, Any] = {"mode": "hidden", "sample": True, "notes": []}


class _View(NamedTuple):
    """What a session is made with."""

    sample: int | None = None
    hidden: bool = False


class Workspace:
    """A results folder, which need not exist yet, with its films and its study. Any thread may use it.

    Args:
        folders: of the results and the films.
        reader: who reads.
        bundle: grades the films and drawn boxes, and is what is calibrated.

    Attributes:
        token: tells this workspace's page from one that another command left open.
    """

    def __init__(self, folders: Folders, reader: str, bundle: Path | None = None) -> None:
        self.folders, self.reader, self._bundle = folders, reader, bundle
        self.grading, self.study = Grading(folders, bundle), StudyFolder(folders.results, bundle)
        self.token = short_hash(ascii((folders.results.resolve(), reader_key(reader))))
        self._lock, self._view = threading.RLock(), _View(hidden=True)
        self._session: ReviewSession | None = None
        self._given: Mode | None = None
        # Read once: what another command of this reader's chooses must not put grades on this page.
        samples = read_choices(folders.results).samples
        self._has_chosen, self._sample = reader_key(reader) in samples, samples.get(reader_key(reader))

    @classmethod
    def around(cls, session: ReviewSession, bundle: Path | None = None) -> Self:
        """At the reading step, with a session that the command line has chosen."""
        workspace = cls(Folders(session.folder), session.reader, bundle)
        if session.sample:
            workspace.choose(session.sample)
        workspace._session, workspace._given = session, "grades" if session.mode == "queue" else "blind"
        workspace._view = _View(session.sample)
        return workspace

    @property
    def mode(self) -> Mode:
        return self._given or ("undecided" if not self._has_chosen else "blind" if self._sample else "grades")

    def choose(self, sample: int | None, ends_blind: bool = False) -> None:
        """Read a blind sample of this size, or with None see the grades. Only ``ends_blind`` cuts a sample short."""
        with self._lock:
            if self.mode == "blind" and not (sample or ends_blind or self._is_read()):
                raise UserError("The blind sample is still open. Finish it, or end blind reading.")
            with changing_choices(self.folders.results) as choices:
                choices.samples[reader_key(self.reader)] = sample
            if self._given:
                self._given = self._session = None
            self._has_chosen, self._sample = True, sample

    def session(self) -> ReviewSession:
        """The session that may be shown now."""
        if (session := self._current()) is None:
            raise UserError("No film has been graded yet.")
        return session

    def hand_over(self) -> ResultsFolder:
        """The results, for a summary or a download. It is put on record that the reader has been shown them all."""
        with self._lock:
            if self.mode != "grades":
                raise UserError("This shows the model's grades, so it waits until you have chosen to see them.")
            if self.grading.status.phase in ("loading", "grading"):
                raise UserError("This waits until grading has finished.")
            self.session().mark_all_shown()
            return ResultsFolder(self.folders.results)

    def page(self) -> bytes:
        """The page, as things are now."""
        with self._lock:
            session = self._current()
            data = _NO_ROWS | {"reader": self.reader} if session is None else session.page_data()
            data |= {"token": self.token, "state": self.state(), "show": None if self._given else "all"}
            results, values = (None, {}) if session is None else (session.results, session.page_values())
            return results_page("open.html", results, data, values, __package__)

    def state(self, view: str = "", known: int = 0) -> dict[str, Any]:
        """What the steps show. A page that has the present ``view`` also gets the rows after its ``known`` ones."""
        with self._lock:
            status = self.grading.status  # first, so that a page which hears of the end has all rows
            session, results = self._current(), self.folders.results
            present = short_hash([self._view, self.mode, self._given and self.session().token])
            follows = session is not None and view == present and self.folders.films and not self._view.sample
            return {
                "view": present,
                "rows": session.new_rows(known) if session is not None and follows else [],
                "mode": self.mode,
                "progress": (0, 0) if session is None else session.progress(),
                "notes": [] if session is None else session.notes,
                "has_results": session is not None,
                "is_finished": session is not None and session.results.is_finished,
                "results": str(results.absolute()),
                "study": str(self.study.path.absolute()),
                "films": self.folders.films and str(self.folders.films.absolute()),
                "most_bytes": MOST_BYTES if self.folders.takes_drops else 0,
                "grading": asdict(status),
                "choices": read_choices(results).model_dump(exclude={"samples"}) if self.mode == "grades" else {},
            }

    def _current(self) -> ReviewSession | None:
        with self._lock:
            if not self._given and ResultsFolder.is_at(self.folders.results):
                is_graded = self.grading.status.phase == "idle"  # a sample is drawn only from all of the films
                is_hidden = self.mode == "undecided" or (self.mode == "blind" and not is_graded)
                view = _View(None if is_hidden else self._sample, is_hidden)
                if self._session is None or view != self._view:
                    self._session, self._view = self._session_of(view), view
            return self._session

    def _session_of(self, view: _View) -> ReviewSession:
        """If no sample can be drawn, the rows stay hidden, and a note says why."""
        folder = self.folders.results
        try:
            return ReviewSession(folder, self.reader, view.sample, self._bundle, hidden=view.hidden)
        except UserError as error:
            session = ReviewSession(folder, self.reader, None, self._bundle, hidden=True)
            session.notes.append(str(error))
            return session

    def _is_read(self) -> bool:
        session = self._current()
        read, total = (0, 0) if session is None else session.progress()
        return not self._view.hidden and read >= total
