"""``--store``: a results folder like ``predict``'s, which also holds the films and the two queues."""

import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Self

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.errors import UserError
from monai_siamgap.inference import Grader
from monai_siamgap.outputs.dicom.writing import write_dicom_results, write_refusal_report
from monai_siamgap.outputs.report import write_report
from monai_siamgap.prediction.recording import request_of, write_attachments
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.identity import content_of
from monai_siamgap.results.index import Index
from monai_siamgap.results.layout import DICOM, REPORT
from monai_siamgap.service.durability import make_folder, sync_folder
from monai_siamgap.service.inbox import Inbox
from monai_siamgap.service.naming import FILMS
from monai_siamgap.service.outbox import Outbox
from monai_siamgap.service.settings import Settings
from monai_siamgap.service.triage import image_of, is_foreign, may_be_a_knee

logger = logging.getLogger(__name__)
LIVE_REPORT_FILMS = 2000
"""The report lists every film, so that of a larger store is written only when the service stops."""
_QUEUES = ".service"
_REPORT_PAUSE, _EXPIRY_PAUSE = 5, 3600


class Store:
    """Opens a store for writing; use it in a ``with`` block. One thread at a time may call its methods.

    Attributes:
        folder: its absolute path.
        request, notice: what decides its results, and what they may be used for.
        inbox, outbox: the films that wait for the grader, and the results that wait for the PACS.
        index: finds the record of a film.

    Raises:
        UserError: if the folder holds anything else, or another model's results, or is in use.
    """

    def __init__(self, settings: Settings, grader: Grader) -> None:
        self.folder, self._keep_days = settings.store, settings.keep_days
        self.notice = grader.bundle.notice
        self.request = request_of([str(self.folder / FILMS)], grader, report=True, dicom=True, served=True)
        if ResultsFolder.is_at(self.folder):
            if not (earlier := ResultsFolder(self.folder).request).served:
                raise UserError(f"{self.folder} holds results of siamgap predict; choose another folder as the store")
            self.request = replace(self.request, inputs=earlier.inputs)  # the pseudonyms' salt must outlast a move
        self._reported, self._report_due, self._expiry_due = 0, 0.0, 0.0

    def __enter__(self) -> Self:
        make_folder(self.folder)
        with ExitStack() as stack:
            self._results = stack.enter_context(ResultsFolder.writing(self.folder, self.request))
            self.request, queues = self._results.request, self.folder / _QUEUES
            self.inbox = Inbox(self.folder, queues / "inbox", self._keep_days)
            self.outbox = Outbox(make_folder(self.folder / DICOM), queues / "outbox", queues / "sent")
            self.index = Index(self._results)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            self._write_report()

    def add(self, result: FilmResult, key: str) -> FilmRecord:
        """Put a film's results on disk, and give its record.

        A copy of a film gives the first one's record. What is no radiograph gives a record without a ``key``.
        """
        result, image = replace(result, file=self._name_of(result)), image_of(result)
        if result.header is not None and is_foreign(result, result.header):
            return result.record()
        if first := self.index.get(key) or self.index.get(image):
            if not self.outbox.has_report(first.key):  # it was deleted, and the PACS may be owed it now
                write_dicom_results(result, self.request.model.version, self.outbox.results, first.key)
                self._report_refusal(result, first.key)
                sync_folder(make_folder(self.outbox.results))
            return first
        film = write_attachments(result, key, content_of(result.path), self._results)
        unwritten = (*film.unwritten, *self._report_refusal(result, key))
        sync_folder(make_folder(self.outbox.results))
        return self._append(replace(film, image=image, unwritten=unwritten))

    def add_unopened(self, result: FilmResult, key: str) -> FilmRecord:
        """:meth:`add` for a file of which not even the tags are safe to read."""
        knees, (digest, stamp) = tuple(knee.record for knee in result.findings), content_of(result.path)
        return self._append(FilmRecord(file=self._name_of(result), knees=knees, key=key, digest=digest, stamp=stamp))

    def tidy(self) -> None:
        """Delete old films, and bring the report up to date, if it is time to."""
        self.inbox.probe()
        if time.monotonic() >= self._expiry_due:
            self._expiry_due = time.monotonic() + _EXPIRY_PAUSE
            if deleted := self.inbox.expire():
                logger.info("Films deleted after %g days: %d. Their results stay.", self._keep_days, deleted)
        if len(self.index) > LIVE_REPORT_FILMS:
            (self.folder / REPORT).unlink(missing_ok=True)
        elif not len(self.inbox) and time.monotonic() >= self._report_due:
            self._write_report()

    def _name_of(self, result: FilmResult) -> str:
        return result.path.relative_to(self.folder).as_posix()

    def _report_refusal(self, result: FilmResult, key: str) -> list[str]:
        if (header := result.header) is None or result.has_grade or not may_be_a_knee(result):
            return []
        return write_refusal_report(result, header, self.request.model.version, self.outbox.results, key)

    def _append(self, film: FilmRecord) -> FilmRecord:
        self._results.add(replace(film, base=str(self.folder)), sync=True)
        self.index.catch_up()
        return film

    def _write_report(self) -> None:
        if self._reported != len(self.index):
            self._report_due = time.monotonic() + _REPORT_PAUSE
            with suppress(OSError):  # the next call tries again
                write_report(self._results, self._results.stored_films())
                self._reported = len(self.index)
