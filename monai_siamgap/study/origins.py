"""Whose each film is, and of which day: by the label table, its DICOM tags, or its name."""

import logging
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from monai_siamgap.errors import UserError
from monai_siamgap.labels.layouts import require_one_patient_a_name
from monai_siamgap.labels.matching import Labels, Match
from monai_siamgap.labels.tables import LabelTable
from monai_siamgap.labels.visits import Visit, visit_label
from monai_siamgap.records.ids import OAI_ID, identity, patient_of, unless_placeholder, without_side
from monai_siamgap.records.names import stem
from monai_siamgap.records.patients import Marks, separate_people
from monai_siamgap.results.identity import key_of
from monai_siamgap.study.knees import OWN_PATIENT, StudyFilm

logger = logging.getLogger(__name__)


def match_films(films: Sequence[StudyFilm], table: LabelTable) -> list[Match]:
    """Each film's rows of a table."""

    @cache
    def from_table(parent: Path) -> str:
        return os.path.relpath(parent.resolve(), table.folder.resolve())

    labels = Labels(table.rows, {film.tags.patient for film in films})
    return [
        labels.for_film(it.path, it.root, it.tags, [it.record.file, f"{from_table(it.path.parent)}/{it.path.name}"])
        for it in films
    ]


def trace_films(films: Sequence[StudyFilm], table: LabelTable) -> list[StudyFilm]:
    """The films with their patients, their dates and their rows of a label table, which may be empty.

    Raises:
        UserError: if the table contradicts a film's date.
    """
    if table.rows:
        films = _with_table(films, table)
    films = _with_patients(films)
    return [_with_visit(film) for film in _with_disputes(films)]


def _with_table(films: Sequence[StudyFilm], table: LabelTable) -> list[StudyFilm]:
    matches = match_films(films, table)
    claims = Counter(row.where for match in matches for row in match.rows if row.file)
    films = [_with_rows(film, match, claims) for film, match in zip(films, matches, strict=True)]
    dated = ((it, set(map(str, match.dates))) for it, match in zip(films, matches, strict=True) if it.date)
    if moved := [(film, own) for film, own in dated if own and film.date not in own]:
        if not table.named.get("date"):
            (film, own), role = moved[0], "date" if "date" in table.roles else "visit"
            header = table.roles[role][0]
            raise UserError(
                f"{film.rows[0].where} has the date {film.date}, but its film is of {min(own)}. If the column "
                f"{header!r} is not the film's date, add --column {role}= ; if it is the right one, "
                f"--column date={shlex.quote(header)}"
            )
        logger.warning("The table's date replaces the film's own for %d films.", len(moved))
    require_one_patient_a_name({film.path: film.patient for film in films if film.patient})
    # A table of the read films alone also names their patients' other films.
    people = separate_people([_stated_patient(film)[0] for film in films], [film.record.marks for film in films])
    renamed = defaultdict(set)
    for film, person in zip(films, people, strict=True):
        renamed[person].add(film.patient)
    return [
        it if it.patient or not person else replace(it, patient=_only(renamed[person]))
        for it, person in zip(films, people, strict=True)
    ]


def _with_rows(film: StudyFilm, match: Match, claims: Counter[str]) -> StudyFilm:
    rows = tuple(row for row in match.rows if claims[row.where] < 2)
    naming = [*(row for row in match.named if not row.file), *rows]
    ids = (row.patient for row in naming if row.patient.isdigit() or unless_placeholder(row.patient))  # 0 is a number
    patient = _only(set(_spellings(ids).values()))
    sure = [row for row in rows if row.file or row.where in match.confirmed]
    label = _only({visit_label(row.visit) for row in sure if row.visit})
    return replace(
        film,
        rows=rows,
        named=tuple(naming),
        confirmed=match.confirmed,
        patient=patient,
        is_settled=bool(patient) and any(row.file for row in rows),
        date=_only({row.date for row in sure}),
        label=label,
        is_labelled=bool(label),
    )


def _stated_patient(film: StudyFilm) -> tuple[str, str]:
    """The id and its source, without the label table; empty if the film states none."""
    if patient := film.tags.patient:
        return patient, "DICOM tag"
    if film.record.patient:
        return f"patient-{film.record.patient}", "pseudonym"
    if oai := OAI_ID.match(film.path.name):
        return oai[0], "OAI name"
    folder = next((it for it in film.path.parts[len(film.root.parts) : -1] if OAI_ID.fullmatch(it)), "")
    return folder, folder and "OAI name"


def _with_patients(films: Sequence[StudyFilm]) -> list[StudyFilm]:
    """The table's id counts. If it only repeats the film's own, that keeps its spelling and can be several people's."""
    stated = list(map(_stated_patient, films))
    # A spreadsheet drops an id's leading zeros, so the films' spelling comes before the table's.
    ids = {own for own, _ in stated}
    spelled = _spellings(film.patient for film in films) | _spellings(ids)
    found: dict[StudyFilm, tuple[str, Marks, str]] = {}
    for film, (own, source) in zip(films, stated, strict=True):
        if film.patient and identity(film.patient) != identity(own):
            found[film] = film.patient if film.patient in ids else spelled[identity(film.patient)], (), "table"
        elif own:
            found[film] = own, film.record.marks, "table" if film.patient else source
        else:  # a patient of its own; but smith_left and smith_right may be one, and so stay in one training split
            has_side = without_side(stem(film.path)) != stem(film.path)
            name = film.path.with_name(patient_of(film.path)) if has_side else film.path
            found[film] = f"file-{key_of(name)}", (str(film.path),), OWN_PATIENT
    in_order = sorted(films, key=lambda film: film.path)
    names = separate_people([found[film][0] for film in in_order], [found[film][1] for film in in_order])
    patients = dict(zip(in_order, names, strict=True))
    return [replace(film, patient=patients[film], patient_source=found[film][2]) for film in films]


def _with_disputes(films: Sequence[StudyFilm]) -> list[StudyFilm]:
    """One image under several stated ids counts for none, unless the table gives its files to one patient alone."""
    copies = defaultdict(list)
    for film in (it for it in films if it.patient_source != OWN_PATIENT):
        if image := film.record.pixels or (film.record.digest if any(it.box for it in film.record.knees) else ""):
            copies[image].append(film)
    disputed = set()
    for same in (it for it in copies.values() if len({film.patient for film in it}) > 1):
        owner = _only({film.patient for film in same if film.is_settled})
        disputed |= {film for film in same if film.patient != owner}
    return [replace(film, is_disputed=True) if film in disputed else film for film in films]


def _with_visit(film: StudyFilm) -> StudyFilm:
    if film.date and film.label:
        return film
    relative = film.path.relative_to(film.root)
    own = Visit.of(relative.parent / stem(relative), film.tags, re.sub(r"#\d+$", "", film.patient))
    date = film.date or film.tags.date or _only(set(map(str, own.dates)))
    labels = {it for it in own.labels if not (date and it.isdigit())}  # beside a date, a year says nothing
    return replace(film, date=date, label=film.label or _only(labels))


def _spellings(ids: Iterable[str]) -> dict[str, str]:
    """One spelling of each id, whatever their order."""
    return {identity(it): it for it in sorted(set(ids), reverse=True)}


def _only(values: set[str]) -> str:
    values = values - {""}
    return values.pop() if len(values) == 1 else ""
