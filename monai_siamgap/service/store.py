"""``--store``: a results folder like ``predict``'s, which also holds the films and the two queues."""

import logging
import time
from contextlib import ExitStack, suppress
from typing import Self

from pydicom import Dataset

from monai_siamgap.errors import UserError
from monai_siamgap.inference.finding import FilmResult
from monai_siamgap.inference.grader import Grader
from monai_siamgap.outputs.dicom.writing import write_dicom_results, write_refusal_report
from monai_siamgap.outputs.report import write_report
from monai_siamgap.prediction.predicting import record, request_of
from monai_siamgap.results.identity import content_of
from monai_siamgap.results.index import Index
from monai_siamgap.results.journal import Entry, Results, read_journal
from monai_siamgap.results.layout import DICOM, JOURNAL, REPORT
from monai_siamgap.service.durability import make_folder, sync_folder
from monai_siamgap.service.inbox import Inbox
from monai_siamgap.service.naming import FILMS
from monai_siamgap.service.outbox import Outbox
from monai_siamgap.service.settings import Settings
from monai_siamgap.service.triage import header_of, image_of, is_foreign, may_be_a_knee

logger = logging.getLogger(__name__)
LIVE_REPORT_FILMS = 2000
"""The report lists every film, so that of a larger store is written only when the service stops."""
_QUEUES = ".service"
_REPORT_PAUSE, _EXPIRY_PAUSE = 5, 3600


class Store:
    """Opens a store for writing; use it in a ``with`` block. One thread at a time may call its methods.

    Attributes:
        folder: its absolute path.
        model, notice: the version and the intended use of the model whose results it holds.
        inbox, outbox: the films that wait for the grader, and the results that wait for the PACS.
        index: finds the entry of a film.

    Raises:
        UserError: if the folder holds anything else, or another model's results, or is in use.
    """

    def __init__(self, settings: Settings, grader: Grader) -> None:
        self.folder, self._keep_days = settings.store, settings.keep_days
        self.model, self.notice = grader.pipeline.version, grader.bundle.metadata["intended_use"]
        request = request_of([str(self.folder / FILMS)], grader, report=True, dicom=True, features=False)
        if (self.folder / JOURNAL).is_file():
            earlier = next(read_journal(self.folder))
            if not earlier.get("served"):
                raise UserError(f"{self.folder} holds results of siamgap predict; choose another folder as the store")
            request["inputs"] = earlier["inputs"]  # they salt the patients' pseudonyms, which must outlast a move
        self._results = Results(self.folder, request | {"served": True})
        self._reported, self._report_due, self._expiry_due = 0, 0.0, 0.0

    def __enter__(self) -> Self:
        make_folder(self.folder)
        with ExitStack() as stack:
            stack.enter_context(self._results)
            queues = self.folder / _QUEUES
            self.inbox = Inbox(self.folder, queues / "inbox", self._keep_days)
            self.outbox = Outbox(make_folder(self.folder / DICOM), queues / "outbox", queues / "sent")
            self.index = Index(self.folder)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            self._write_report()

    def add(self, reading: FilmResult, key: str) -> Entry:
        """Put a film's results on disk, and give its entry.

        A copy of a film gives the first one's entry. What is no radiograph gives rows, but has no ``key``.
        """
        header, image = header_of(reading), image_of(reading)
        self._name_from_here(reading)
        if header is not None and is_foreign(reading, header):
            return {"rows": reading.rows()}
        if first := self.index.get(key) or self.index.get(image):
            if not self.outbox.has_report(first["key"]):  # it was deleted, and the PACS may be owed it now
                write_dicom_results(reading, self.model, self.outbox.results, first["key"])
                self._report_refusal(reading, header, first["key"])
                sync_folder(make_folder(self.outbox.results))
            return first
        entry = record(reading, key, content_of(reading.path), self._results) | ({"image": image} if image else {})
        if unwritten := self._report_refusal(reading, header, key):
            entry["unwritten"] = [*entry.get("unwritten", ()), *unwritten]
        sync_folder(make_folder(self.outbox.results))
        return self._append(entry)

    def add_unopened(self, reading: FilmResult, key: str) -> Entry:
        """:meth:`add` for a file of which not even the tags are safe to read."""
        self._name_from_here(reading)
        return self._append({"key": key, **content_of(reading.path)._asdict(), "rows": reading.rows()})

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

    def _name_from_here(self, reading: FilmResult) -> None:
        for finding in reading.findings:
            finding.file = reading.path.relative_to(self.folder).as_posix()

    def _report_refusal(self, reading: FilmResult, header: Dataset | None, key: str) -> list[str]:
        if header is None or not (all(it.refusal for it in reading.findings) and may_be_a_knee(reading, header)):
            return []
        return write_refusal_report(reading, header, self.model, self.outbox.results, key)

    def _append(self, entry: Entry) -> Entry:
        self._results.add(entry | {"base": str(self.folder)}, sync=True)
        self.index.catch_up()
        return entry

    def _write_report(self) -> None:
        if self._reported != len(self.index):
            self._report_due = time.monotonic() + _REPORT_PAUSE
            with suppress(OSError):  # the next call tries again
                write_report(self._results)
                self._reported = len(self.index)
