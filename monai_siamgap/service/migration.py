"""The one door for a store of release 0.2.0, beyond what it shares with any results folder.

Its queues are folders of empty files. Its records have no ``version`` and no ``report``, and their ``image`` covers
the patient, the study and the sides too.
"""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import Dataset

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.files import short_hash
from monai_siamgap.radiographs.tags import header_if_any, text, values
from monai_siamgap.records.films import FilmRecord, ReportId
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.layout import DICOM
from monai_siamgap.service.database import Database
from monai_siamgap.service.index import Index
from monai_siamgap.service.naming import film_path, instance_hash, result_names


def import_queues(results: ResultsFolder, folder: Path, sql: Database) -> None:
    """Fill a new database from the queues in a ``folder``. The DICOM results that are there never expire."""
    for path in sorted(folder.glob("inbox/[0-9]*")):
        _, source, name = path.name.split("-", 2)
        row = name, instance_hash(_uid(results.path / film_path(name))), source == "http", min(path.stat().st_size, 1)
        sql("INSERT INTO inbox (name, instance, is_upload, attempts) VALUES (?, ?, ?, ?)", *row)
    places = {"sent": folder / "sent", "waiting": folder / "outbox", "held": results.path / DICOM}
    for film in results.stored_films():
        if instance := instance_hash(_uid(results.path / film.file) or _source_uid(results.path, film)):
            sql("INSERT INTO aliases VALUES (?, ?)", instance, film.key)
        for name in result_names(film.key):
            if state := next((state for state, place in places.items() if (place / name).exists()), None):
                cells = name, Path(film.file).name, instance, state
                sql("INSERT INTO outbox (name, film, instance, state, is_kept) VALUES (?, ?, ?, ?, 1)", *cells)


def remove_queues(folder: Path) -> None:
    """Once the database has them."""
    for name in ("inbox", "outbox", "sent"):
        shutil.rmtree(folder / name, ignore_errors=True)


def earlier_record(
    result: FilmResult, store: Path, index: Index, read: Callable[[Path], FilmResult]
) -> FilmRecord | None:
    """The record that 0.2.0 made of a film's image, with what it lacks."""
    for film in index.find(instance_hash(text(result.header, "SOPInstanceUID")) or "") if result.image else ():
        report = _report(store, film)
        uids = (str(values(report, it)[0]) for it in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"))
        film = replace(film, report=ReportId(*uids) if report else None)
        if (store / film.file).is_file():
            if (then := read(store / film.file)).image == result.image:
                return replace(film, version=then.version)
        elif _had_image(film, report or result.header, result):
            return replace(film, version=coarse_version(film))
    return None


def coarse_version(film: FilmRecord) -> str:
    """Stands for the ``version`` of a record of 0.2.0 whose file is gone: all that it tells of the film's tags."""
    return short_hash([film.patient, film.date, [knee.side for knee in film.knees]])


def _uid(film: Path) -> str:
    return text(header_if_any(film), "SOPInstanceUID")


def _report(store: Path, film: FilmRecord) -> Dataset | None:
    return header_if_any(store / DICOM / result_names(film.key)[0])


def _source_uid(store: Path, film: FilmRecord) -> str:
    item = _report(store, film)
    for keyword in ("CurrentRequestedProcedureEvidenceSequence", "ReferencedSeriesSequence", "ReferencedSOPSequence"):
        item = next(iter(values(item, keyword)), None)
    return text(item, "ReferencedSOPInstanceUID")


def _had_image(film: FilmRecord, header: Dataset | None, result: FilmResult) -> bool:
    """Whether a record's ``image`` is that of a result's pixels, under the patient and the study of a ``header``."""
    if not result.film:
        return False
    ids = [text(header, "PatientID"), text(header, "StudyInstanceUID"), text(result.header, "SOPInstanceUID")]
    digest = hashlib.sha256(ascii(ids + [knee.side for knee in film.knees]).encode())
    digest.update(np.rot90(result.film.pixels, film.turns - result.film.turns).ravel().data)
    return digest.hexdigest()[:32] == film.image
