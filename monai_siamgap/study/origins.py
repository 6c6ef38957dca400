"""Whose each film is, and of which day: by the label table, its DICOM tags, or its name."""

import datetime
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from monai_siamgap.labels.layouts import require_one_patient_a_name
from monai_siamgap.labels.matching import Labels, Match
from monai_siamgap.labels.tables import Row
from monai_siamgap.labels.visits import Visit, visit_label
from monai_siamgap.radiographs.film_tags import FilmTags, pseudonym
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.ids import OAI_ID, identity
from monai_siamgap.records.names import stem
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.identity import key_of
from monai_siamgap.study.knees import OWN_PATIENT, StudyFilm

_NO_TAGS = FilmTags()


def trace_films(results: ResultsFolder, rows: list[Row], labels_folder: Path | None) -> list[StudyFilm]:
    """A folder's films, with their patients, their dates and their rows of a label table.

    Args:
        results: the folder.
        rows: the label table's, if any.
        labels_folder: what the table's paths may start from.
    """
    records = results.films()
    paths = [Path(record.base, record.file).absolute() for record in records]
    roots, tags = _roots(paths, results.request.inputs), _tags(records, paths, results, rows)
    films = list(map(StudyFilm, records, paths, roots, tags))
    if labels_folder:
        films = _matched(films, Labels(rows, with_ungraded=True), labels_folder)
    # A spreadsheet drops an id's leading zeros, so the tags' spelling comes before the table's.
    spelled = {identity(patient): patient for film in reversed(films) if (patient := film.tags.patient)}
    return [_identified(film, spelled) for film in films]


def current_tags(film: FilmRecord, path: Path, results: ResultsFolder) -> FilmTags:
    """A film's tags, if its file is still there. The file is hashed only if the journal cannot vouch for them."""
    tags = FilmTags.read(path)
    if film.patient or film.date:
        is_own = (pseudonym(tags.patient, results.request.inputs), tags.date) == (film.patient, film.date)
    else:
        is_own = tags == _NO_TAGS and path.exists()
    if is_own:
        return tags
    return FilmTags.read(found) if (found := results.find_film(film)) else _NO_TAGS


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
    films: Sequence[FilmRecord], paths: Sequence[Path], results: ResultsFolder, rows: list[Row]
) -> list[FilmTags]:
    """One file for each patient is enough, since the journal has the dates; unless a table asks for more."""
    needs_all = any(row["accession"] or row["barcode"] or (row["visit"] and not row["date"]) for row in rows)
    salt, found = results.request.inputs, []
    ids: dict[str, str] = {}
    for film, path in zip(films, paths, strict=True):
        is_needed = needs_all or film.patient not in ids or not film.date
        found.append(tags := current_tags(film, path, results) if is_needed else _NO_TAGS)
        if patient := tags.patient:
            ids[film.patient or pseudonym(patient, salt)] = patient
    ids = {pseudonym(it, salt): it for it in {row["patient"] for row in rows}} | ids

    def remembered(film: FilmRecord) -> FilmTags:
        dates = (datetime.date.fromisoformat(film.date),) if film.date else ()
        return FilmTags(patient_id=ids.get(film.patient, ""), dates=dates)

    return [remembered(film) if tags == _NO_TAGS else tags for film, tags in zip(films, found, strict=True)]


def _matched(films: list[StudyFilm], labels: Labels, folder: Path) -> list[StudyFilm]:
    @cache
    def from_table(parent: Path) -> str:
        return os.path.relpath(parent.resolve(), folder.resolve())

    matches = [
        labels.for_film(it.path, it.root, it.tags, [it.record.file, f"{from_table(it.path.parent)}/{it.path.name}"])
        for it in films
    ]
    claims = Counter(row.where for match in matches for row in match.rows if row["file"])
    films = [_with_rows(film, match, claims) for film, match in zip(films, matches, strict=True)]
    require_one_patient_a_name({film.path: film.patient for film in films if film.patient})
    # A table of the read films alone also names their patients' other films.
    renamed = defaultdict(set)
    for film in (film for film in films if film.patient):
        renamed[identity(_own_patient(film)[0])].add(film.patient)
    return [it if it.patient else replace(it, patient=_only(renamed[identity(_own_patient(it)[0])])) for it in films]


def _with_rows(film: StudyFilm, match: Match, claims: Counter[str]) -> StudyFilm:
    rows = tuple(row for row in match.rows if claims[row.where] < 2)
    patients = {identity(row["patient"]): row["patient"] for row in match.named if not row["file"]}
    patients |= {identity(row["patient"]): row["patient"] for row in rows}
    sure = [row for row in rows if row["file"] or row.where in match.confirmed]
    return replace(
        film,
        labels=rows,
        confirmed=frozenset(match.confirmed),
        patient=_only(set(patients.values())),
        date=_only({row["date"] for row in sure}),
        visit=_only({visit_label(row["visit"]) for row in sure if row["visit"]}),
    )


def _own_patient(film: StudyFilm) -> tuple[str, str]:
    """The patient and the source, without the label table."""
    if patient := film.tags.patient:
        return patient, "DICOM tag"
    if film.record.patient:
        return f"patient-{film.record.patient}", "pseudonym"
    if oai := OAI_ID.match(film.path.name):
        return oai[0], "OAI name"
    if folder := next((it for it in film.path.parts[len(film.root.parts) : -1] if OAI_ID.fullmatch(it)), ""):
        return folder, "OAI name"
    return f"file-{film.record.key}", OWN_PATIENT


def _identified(film: StudyFilm, spelled: dict[str, str]) -> StudyFilm:
    patient, source = (film.patient, "table") if film.patient else _own_patient(film)
    date, label = film.date or film.tags.date, ""
    if not date:
        relative = film.path.relative_to(film.root)
        visit = Visit.of(relative.parent / stem(relative), film.tags, patient)
        date, label = _only({day.isoformat() for day in visit.dates}), _only(visit.labels)
    patient = spelled.setdefault(identity(patient), patient)
    return replace(film, patient=patient, patient_source=source, date=date, visit_in_path=label)


def _only(values: set[str]) -> str:
    values = values - {""}
    return values.pop() if len(values) == 1 else ""
