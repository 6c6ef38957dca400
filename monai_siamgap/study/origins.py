"""Whose each film is, and of which day: by the label table, its DICOM tags, or its name."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from monai_siamgap.labels.layouts import require_one_patient_a_name
from monai_siamgap.labels.matching import Labels
from monai_siamgap.labels.tables import Row
from monai_siamgap.labels.visits import Visit, tagged_date, visit_label
from monai_siamgap.radiographs.film_tags import film_tags, journal_note, pseudonym, tagged_patient
from monai_siamgap.records.ids import OAI_ID, identity
from monai_siamgap.records.names import stem
from monai_siamgap.results.identity import key_of
from monai_siamgap.results.journal import Entry
from monai_siamgap.study.films import film_of
from monai_siamgap.study.observations import Film

OWN_PATIENT = "file"
"""The ``patient_source`` of a file that tells no patient."""


def trace_films(
    entries: Sequence[Entry], inputs: list[str], results: Path, rows: list[Row], labels_folder: Path | None
) -> list[Film]:
    """The films of a journal, with their patients, their dates and their rows of a label table.

    Args:
        entries, inputs: the journal's entries, and the keys of its request's inputs.
        results: its folder.
        rows: the label table's, if any.
        labels_folder: what the table's paths may start from.
    """
    films = _place(entries, inputs)
    _read_tags(films, inputs, results, rows)
    if labels_folder:
        _match(films, Labels(rows, with_ungraded=True), labels_folder)
    for film in films:
        _identify(film)
    # A spreadsheet drops an id's leading zeros, so the tags' spelling comes before the table's.
    spelled = {identity(it): it for film in reversed(films) if (it := tagged_patient(film.tags))}
    for film in films:
        film.patient = spelled.setdefault(identity(film.patient), film.patient)
    return films


def current_tags(film: Film, results: Path, inputs: list[str]) -> dict[str, str]:
    """A film's tags, if its file is still there. The file is hashed only if the journal cannot vouch for them."""
    tags, entry = film_tags(film.path), film.entry
    note = {name: entry[name] for name in ("patient", "date") if name in entry}
    if (journal_note(tags, inputs) == note) if note else (not tags and film.path.exists()):
        return tags
    return film_tags(path) if (path := film_of(entry, results)) else {}


def _place(entries: Sequence[Entry], inputs: list[str]) -> list[Film]:
    @cache
    def root_of(folder: Path) -> Path | None:
        return folder if key_of(folder) in keys else None if folder == folder.parent else root_of(folder.parent)

    keys = set(inputs)
    paths = [Path(entry.get("base", ""), entry["rows"][0]["file"]).absolute() for entry in entries]
    roots = [root_of(path.parent) for path in paths]
    loose = {path.parent for path, root in zip(paths, roots, strict=True) if root is None}
    common = Path(os.path.commonpath(loose)) if loose else Path()
    return [Film(entry, path, root or common) for entry, path, root in zip(entries, paths, roots, strict=True)]


def _read_tags(films: list[Film], inputs: list[str], results: Path, rows: list[Row]) -> None:
    """One file for each patient is enough, since the journal has the dates; unless a table asks for more."""
    needs_all = any(row["accession"] or row["barcode"] or (row["visit"] and not row["date"]) for row in rows)
    ids: dict[str, str] = {}
    for film in films:
        hashed = film.entry.get("patient", "")
        if needs_all or hashed not in ids or "date" not in film.entry:
            film.tags = current_tags(film, results, inputs)
            if patient := tagged_patient(film.tags):
                ids[hashed or pseudonym(patient, inputs)] = patient
    ids = {pseudonym(it, inputs): it for it in {row["patient"] for row in rows}} | ids
    for film in (film for film in films if not film.tags):
        hashed = film.entry.get("patient", "")
        film.tags = {"PatientID": ids.get(hashed, ""), "StudyDate": film.entry.get("date", "")}


def _match(films: list[Film], labels: Labels, folder: Path) -> None:
    @cache
    def from_table(parent: Path) -> str:
        return os.path.relpath(parent.resolve(), folder.resolve())

    matches = []
    for film in films:
        aliases = [film.entry["rows"][0]["file"], f"{from_table(film.path.parent)}/{film.path.name}"]
        matches.append(labels.for_film(film.path, film.root, film.tags, aliases))
    claims = Counter(row.where for match in matches for row in match.rows if row["file"])
    for film, match in zip(films, matches, strict=True):
        film.labels, film.confirmed = [row for row in match.rows if claims[row.where] < 2], match.confirmed
        patients = {identity(row["patient"]): row["patient"] for row in match.named if not row["file"]}
        patients |= {identity(row["patient"]): row["patient"] for row in film.labels}
        if len(named := [patient for patient in patients.values() if patient]) == 1:
            film.patient, film.patient_source = named[0], "table"
        sure = [row for row in film.labels if row["file"] or row.where in film.confirmed]
        film.date = _only({row["date"] for row in sure})
        film.visit = _only({visit_label(row["visit"]) for row in sure if row["visit"]})
    require_one_patient_a_name({film.path: film.patient for film in films if film.patient})
    # A table of the read films alone also names their patients' other films.
    renamed: dict[str, set[str]] = {}
    for film in (film for film in films if film.patient):
        renamed.setdefault(identity(_own_patient(film)[0]), set()).add(film.patient)
    for film in (film for film in films if not film.patient):
        if patient := _only(renamed.get(identity(_own_patient(film)[0]), set())):
            film.patient, film.patient_source = patient, "table"


def _own_patient(film: Film) -> tuple[str, str]:
    """The patient and the source, without the label table."""
    if patient := tagged_patient(film.tags):
        return patient, "DICOM tag"
    if "patient" in film.entry:
        return f"patient-{film.entry['patient']}", "pseudonym"
    if oai := OAI_ID.match(film.path.name):
        return oai[0], "OAI name"
    if folder := next((it for it in film.path.parts[len(film.root.parts) : -1] if OAI_ID.fullmatch(it)), ""):
        return folder, "OAI name"
    return f"file-{film.entry['key']}", OWN_PATIENT


def _identify(film: Film) -> None:
    if not film.patient:
        film.patient, film.patient_source = _own_patient(film)
    film.date = film.date or tagged_date(film.tags)
    if not film.date:
        relative = film.path.relative_to(film.root)
        visit = Visit.of(relative.parent / stem(relative), film.tags, film.patient)
        film.date, film.visit_in_path = _only({day.isoformat() for day in visit.dates}), _only(visit.labels)


def _only(values: set[str]) -> str:
    values = values - {""}
    return values.pop() if len(values) == 1 else ""
