"""``--store``: a results folder like ``predict``'s, which also holds the films and the database."""

import logging
import os
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.compute.parallel import cores
from monai_siamgap.errors import Refusal, UserError
from monai_siamgap.inference import Grader
from monai_siamgap.outputs.report import write_report
from monai_siamgap.prediction.recording import request_of, with_dicom_results, write_attachments
from monai_siamgap.radiographs import read_radiograph
from monai_siamgap.radiographs.dicom import refused_image_hash
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.identity import content_of, stamp_of
from monai_siamgap.results.layout import DICOM, REPORT
from monai_siamgap.service import migration
from monai_siamgap.service.database import Database
from monai_siamgap.service.decoders import CRASHED, Decoders
from monai_siamgap.service.durability import make_folder, sync_folder
from monai_siamgap.service.inbox import Inbox
from monai_siamgap.service.index import Index
from monai_siamgap.service.naming import FILMS
from monai_siamgap.service.outbox import Outbox
from monai_siamgap.service.settings import Settings
from monai_siamgap.service.triage import may_be_a_knee_film

logger = logging.getLogger(__name__)
LIVE_REPORT_FILMS = 2000
"""The report lists every film, so that of a larger store is written only when the service stops."""
_OWN, _DATABASE = ".service", "store.sqlite"
_REPORT_PAUSE, _EXPIRY_PAUSE, _SHORTEST_EXPIRY_PAUSE = 5, 3600, 2


class Store:
    """Opens a store for writing; use it in a ``with`` block. One thread at a time may change it.

    Attributes:
        folder: its absolute path.
        request, notice: what decides its results, and what they may be used for.
        inbox, outbox: the films that wait for the grader, and the results that wait for the PACS.
        index: finds the record of a film.
        decoders: read its films.

    Raises:
        UserError: if the folder holds anything else, or another model's results, or is in use.
    """

    def __init__(self, settings: Settings, grader: Grader) -> None:
        self.folder, self._settings = settings.store, settings
        self.notice = grader.bundle.notice
        self.request = request_of([str(self.folder / FILMS)], grader, report=True, dicom=True, served=True)
        if ResultsFolder.is_at(self.folder):
            if not (earlier := ResultsFolder(self.folder).request).served:
                raise UserError(f"{self.folder} holds results of siamgap predict; choose another folder as the store")
            self.request = replace(self.request, inputs=earlier.inputs)  # the pseudonyms' salt must outlast a move
        self._reported: tuple[int, ...] = ()
        self._report_due, self._expired_at = 0.0, -float("inf")

    def __enter__(self) -> Self:
        make_folder(self.folder)
        with ExitStack() as stack:
            self._results = stack.enter_context(ResultsFolder.writing(self.folder, self.request))
            _make_private(self.folder)
            self.decoders = Decoders(self._settings.film_timeout)
            stack.callback(self.decoders.close)
            self.request, own = self._results.request, make_folder(self.folder / _OWN)
            database = Database(own / _DATABASE, partial(migration.import_queues, self._results, own))
            stack.callback(database.close)
            migration.remove_queues(own)
            self.inbox = Inbox(self.folder, database, self._settings.keep_days)
            self.outbox = Outbox(make_folder(self.folder / DICOM), database, self.inbox.add_again)
            self.index = Index(self._results, database)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            self._write_report()

    def read(self, film: Path) -> FilmResult:
        """A kept film's radiograph and its ``image``, or the reason why it has none. Any thread may call this."""
        path = self.folder / film
        path.open("rb").close()  # a film that is gone or forbidden must wait, and not be refused
        result = FilmResult.read(path, lambda path: self.decoders(read_radiograph, path, cores()))
        result = replace(result, file=path.relative_to(self.folder).as_posix())
        if not result.film and result.header is not None and may_be_a_knee_film(result):
            with suppress(Refusal):
                image = self.decoders(refused_image_hash, path, result.findings[0].reason != CRASHED)
                return replace(result, image=image)
        return result

    def add(self, result: FilmResult, key: str) -> FilmRecord:
        """Put a film's results on disk, and give the record that stands for it.

        That is another's for a copy, and for a version that has been replaced. It has no ``key`` if the film is not
        kept. A correction takes the place of the version before it.
        """
        known = self.index.get(key) or self.index.get(result.image)
        known = known or migration.earlier_record(result, self.folder, self.index, self.read)
        if not known and not may_be_a_knee_film(result):
            return result.record()
        versions = result.version, migration.coarse_version(result.record(self.request.inputs))
        if known and (known.key == key or known.version in versions):
            if self.outbox.lacks_results(known.key):  # they were deleted, and the PACS may be owed them now
                return self._record(with_dicom_results(result, known, self._results), known)
            return known
        if known and any(key == it.key or it.version in versions for it in known.replaced):
            return known
        return self._record(write_attachments(result, key, content_of(result.path), self._results, known), known)

    def expire(self, is_full: bool) -> None:
        """Delete old films and their DICOM results, if it is time to, or the disk ``is_full``."""
        days = self._settings.keep_days
        pause = 0 if is_full else min(days * 86400, _EXPIRY_PAUSE)
        if time.monotonic() >= self._expired_at + max(pause, _SHORTEST_EXPIRY_PAUSE):
            self._expired_at = time.monotonic()
            with suppress(OSError):  # nothing may keep a full disk from being freed
                self.outbox.remake_missing()
            if deleted := self.inbox.expire():
                logger.info("Films deleted after %g days: %d. Their rows stay.", days, deleted)
            self.outbox.expire(self.inbox.has)
        self.inbox.probe()

    def renew_report(self) -> None:
        """Bring the report up to date, if it is time to."""
        if time.monotonic() < self._report_due:
            return
        if len(self.index) > LIVE_REPORT_FILMS:
            self._report_due = time.monotonic() + _EXPIRY_PAUSE
            (self.folder / REPORT).unlink(missing_ok=True)
        elif not len(self.inbox):
            self._write_report()

    def _record(self, film: FilmRecord, instead_of: FilmRecord | None) -> FilmRecord:
        sync_folder(make_folder(self.outbox.results))
        if film != instead_of:
            self.index.put(replace(film, base=str(self.folder)), instead_of)
        return film

    def _write_report(self) -> None:
        if self._reported != (stamp := stamp_of(self._results.journal)):
            self._report_due = time.monotonic() + _REPORT_PAUSE
            with suppress(OSError):  # the next call tries again
                if films := self._results.stored_films():
                    write_report(self._results, films)
                self._reported = stamp


def _make_private(folder: Path) -> None:
    if os.name == "posix" and folder.stat().st_mode & 0o077:
        try:
            folder.chmod(0o700)
        except PermissionError as error:
            raise UserError(
                f"{folder} is another user's, and cannot be made private; give a new folder in it"
            ) from error
