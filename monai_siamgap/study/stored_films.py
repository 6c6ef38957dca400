"""A results folder's films with their paths and tags. As few files as possible are opened."""

import datetime
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from monai_siamgap.errors import Refusal
from monai_siamgap.labels.tables import LabelRow
from monai_siamgap.radiographs import read_radiograph
from monai_siamgap.radiographs.film_tags import FilmTags, pseudonym
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.ids import unless_placeholder
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.identity import key_of
from monai_siamgap.study.knees import StudyFilm

_NO_TAGS = FilmTags()


def stored_films(results: ResultsFolder, rows: Sequence[LabelRow]) -> list[StudyFilm]:
    """A folder's films, with all that a label table of these ``rows`` can ask of them."""
    records = _with_pixels(results.films(), results)
    paths = [Path(record.base, record.file).absolute() for record in records]
    roots, tags, salt = (
        _roots(paths, results.request.inputs),
        _tags(records, paths, results, rows),
        results.request.inputs,
    )
    records = [
        it if it.marks or not own.patient else replace(it, marks=own.marks(salt))
        for it, own in zip(records, tags, strict=True)
    ]
    return list(map(StudyFilm, records, paths, roots, tags))


def _roots(paths: Sequence[Path], inputs: Sequence[str]) -> list[Path]:
    @cache
    def root_of(folder: Path) -> Path | None:
        return folder if key_of(folder) in keys else None if folder == folder.parent else root_of(folder.parent)

    keys = set(inputs)
    roots = [root_of(path.parent) for path in paths]
    loose = {path.parent for path, root in zip(paths, roots, strict=True) if root is None}
    common = Path(os.path.commonpath(loose)) if loose else Path()
    return [root or common for root in roots]


def _tags(
    films: Sequence[FilmRecord], paths: Sequence[Path], results: ResultsFolder, rows: Sequence[LabelRow]
) -> list[FilmTags]:
    """One file for each Patient ID is enough, unless a film has a retake or no knee, or a table asks for more."""
    needs_all = any(row.accession or row.barcode or (row.visit and not row.date) for row in rows)
    takes = Counter((film.patient, film.date, knee.side) for film in films for knee in film.knees)
    salt, found = results.request.inputs, []
    ids: dict[tuple[str, ...], str] = {}
    for film, path in zip(films, paths, strict=True):
        is_plain = all(knee.box and takes[film.patient, film.date, knee.side] == 1 for knee in film.knees)
        is_known = is_plain and film.date and film.marks and film.marks[:1] in ids and not needs_all
        found.append(tags := _NO_TAGS if is_known else _current_tags(film, path, results))
        if patient := tags.patient:
            ids[film.marks[:1] or (pseudonym(patient, salt),)] = patient
    in_table = {row.patient for row in rows}
    loosely = {pseudonym(it, salt): it for it in sorted(in_table)} | {pseudonym(it, salt): it for it in ids.values()}
    ids = {FilmTags(patient_id=it).marks(salt)[:1]: it for it in in_table if unless_placeholder(it)} | ids

    def remembered(film: FilmRecord) -> FilmTags:
        patient = ids.get(film.marks[:1]) or loosely.get(film.patient, "")
        dates = (datetime.date.fromisoformat(film.date),) if film.date else ()
        return FilmTags(patient_id=patient, body_part=film.body_part, dates=dates)

    return [remembered(film) if tags == _NO_TAGS else tags for film, tags in zip(films, found, strict=True)]


def _current_tags(film: FilmRecord, path: Path, results: ResultsFolder) -> FilmTags:
    """A film's tags, if its file is still there. The file is hashed only if the journal cannot vouch for them."""
    tags, salt = FilmTags.read(path), results.request.inputs
    if film.patient or film.date:
        is_own = (pseudonym(tags.patient, salt), tags.date) == (film.patient, film.date)
        is_own &= film.marks in ((), tags.marks(salt))
    else:
        is_own = tags == _NO_TAGS and path.exists()
    if is_own:
        return tags
    return FilmTags.read(found) if (found := results.find_film(film)) else _NO_TAGS


def _with_pixels(films: list[FilmRecord], results: ResultsFolder) -> list[FilmRecord]:
    """Where a record has no hash of its image, make one if the model gave another patient's film the same answer."""

    def answer(film: FilmRecord) -> tuple[object, ...]:
        return tuple(
            (knee.box, *(round(p, 4) for p in knee.probabilities.values()))
            for knee in film.knees
            if knee.grade is not None
        )

    def hashed(film: FilmRecord) -> FilmRecord:
        with suppress(Refusal):
            return replace(film, pixels=read_radiograph(path).digest) if (path := results.find_film(film)) else film
        return film

    if all(film.pixels or not answer(film) for film in films):
        return films
    patients = Counter(own for own, _ in {(answer(film), film.patient or film.digest) for film in films})
    return [hashed(it) if not it.pixels and answer(it) and patients[answer(it)] > 1 else it for it in films]
