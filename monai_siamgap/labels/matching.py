"""Which rows of a label table belong to which film."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from monai_siamgap.errors import UserError
from monai_siamgap.labels.readers import reader_key
from monai_siamgap.labels.tables import LabelRow
from monai_siamgap.labels.visits import Visit, visit_key, visit_label, without_visit
from monai_siamgap.radiographs.film_tags import FilmTags
from monai_siamgap.records.ids import identity, patient_of
from monai_siamgap.records.names import stem

_TELL_APART = "keep one, or name the column that tells them apart with --column file=, side=, visit=, date= or reader="


def _barcodes(row: LabelRow) -> set[str]:
    """The OAI names a film's folder by the last eight digits of its barcode."""
    code = identity(row.barcode)
    return {code, identity(code[-8:])} if code else set()


def _file_key(name: str) -> str:
    """A path as it is compared: without its extension, which changes when films are converted."""
    path = Path(name.replace("\\", "/"))
    return identity((path.parent / stem(path)).as_posix()) if name else ""


def _tails(name: str) -> set[str]:
    """The ends of another machine's full path. One that exists here names that file alone."""
    if not re.match(r"(\w:)?[/\\]", name) or os.path.lexists(name):
        return set()
    parts = _file_key(name).split("/")
    return {"/".join(parts[start:]) for start in range(1, len(parts))}


def _patient_names(relative: Path, tagged: str) -> list[str]:
    """What may name a film's patient. Small numbers also count images and grades, so they come with conditions."""
    folders, name = list(relative.parts[:-1]), stem(relative)
    if identity(tagged) in map(identity, folders):
        return [tagged]
    if folders and re.fullmatch(r"0*\d{1,3}", name):
        return [tagged, *folders]
    if name[0].isdigit():
        folders = [folder for folder in folders if not re.fullmatch(r"\d{1,3}", folder)]
    # 2024-02-29_P1_R and P1_baseline/, but not the image number of 20240229_1
    undated = [patient_of(Path(without_visit(it))) for it in (*folders, name) if without_visit(it) != it]
    undated = [it for it in undated if not re.fullmatch(r"0*\d{0,3}", it)]
    return [tagged, *folders, name, patient_of(relative), re.split(r"[ _]|-knee", name, flags=re.I)[0], *undated]


@dataclass(frozen=True)
class Match:
    """What a table has for a film.

    Attributes:
        named: the rows that name the film or its patient, of any visit.
        rows: those of them that may be of the film's visit.
        confirmed: the places of those that are shown to be.
        dates: those that the film gives, by its tags or else by its path.
    """

    named: list[LabelRow]
    rows: list[LabelRow]
    confirmed: frozenset[str]
    dates: set[date]


class Labels:
    """The rows of a table, looked up by file name, or else by barcode, patient or accession number.

    Args:
        rows: as the table has them. One without a grade still gives a patient and a visit.
        spellings: the films' Patient IDs. A row that spells one exactly is no other's, such as 42 beside 0042.

    Raises:
        UserError: if two rows give one knee different grades by one reader at one visit.
    """

    def __init__(self, rows: Sequence[LabelRow], spellings: Collection[str] = ()) -> None:
        _refuse_conflicts(rows, spellings)
        self._spellings = spellings
        self._visit_labels = {visit_label(row.visit) for row in rows} - {""}
        self._by: dict[str, dict[str, list[LabelRow]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            file = _file_key(row.file)
            for way, names in (
                ("file", {file}),
                ("tail", _tails(row.file)),
                ("barcode", _barcodes(row)),
                ("patient", set() if file else {identity(row.patient)}),
                ("accession", set() if file else {identity(row.accession)}),
            ):
                for name in names - {""}:
                    self._by[way][name].append(row)

    def for_film(self, path: Path, folder: Path, tags: FilmTags, aliases: Sequence[str] = ()) -> Match:
        """The rows of a film below a folder, given its tags and further spellings of its path."""
        relative = path.relative_to(folder)
        named, is_certain = self._look_up(path, folder, tags, aliases)
        named = [row for row in named if row.file or not self._is_anothers(row.patient, tags.patient)]
        if not named:
            return Match([], [], frozenset(), set())
        visit = Visit.of(relative.parent / stem(relative), tags, named[0].patient or tags.patient or patient_of(path))
        fits = [visit.fits(row, self._visit_labels) for row in named]
        has_one_visit = len({visit_key(row) for row in named}) == 1
        if is_certain and not any(fits):
            fits = [True] * len(named)
        confirmed = frozenset(row.where for row, fit in zip(named, fits, strict=True) if fit)
        rows = [row for row, fit in zip(named, fits, strict=True) if fit or (fit is None and has_one_visit)]
        return Match(named, rows, confirmed, visit.dates)

    def _is_anothers(self, patient: str, tagged: str) -> bool:
        return patient != tagged and patient in self._spellings and identity(patient) == identity(tagged)

    def _look_up(self, path: Path, folder: Path, tags: FilmTags, aliases: Sequence[str]) -> tuple[list[LabelRow], bool]:
        """The rows that name a film or its patient, and whether they can mean no other visit's film."""
        relative, accession = path.relative_to(folder), tags.accession
        in_path = [*relative.parts[:-1], stem(relative), *re.split(r"[ _/]", relative.with_name(stem(path)).as_posix())]
        candidates: list[tuple[str, bool, Callable[[], Iterable[str]]]] = [
            ("file", True, lambda: (_file_key(str(it)) for it in (path.absolute(), relative, folder.name / relative))),
            ("file", True, lambda: map(_file_key, aliases)),
            ("file", False, lambda: [_file_key(path.name)]),
            ("file", False, lambda: [_file_key("/".join(relative.parts[1:]))]),  # from within a dropped folder
            ("tail", True, lambda: [_file_key(str(folder.resolve().name / relative))]),
            ("barcode", True, lambda: [accession, *re.findall(r"\d{7,}", str(relative))]),
            ("patient", False, lambda: _patient_names(relative, tags.patient)),
            ("accession", False, lambda: [accession, *(name for name in in_path if len(identity(name)) > 3)]),
        ]
        for way, is_certain, names in (it for it in candidates if it[0] in self._by):
            found = [self._by[way][name] for name in dict.fromkeys(map(identity, names())) if name in self._by[way]]
            rows = [row for rows in found for row in rows]
            if way == "tail" and len({_file_key(row.file) for row in rows}) > 1:
                break
            if way == "patient" and (len(found) > 1 or _has_another_barcode(rows, accession, relative)):
                continue
            if way == "accession" and (len(found) > 1 or len({identity(row.patient) for row in rows}) > 1):
                break
            if found:
                return found[0], is_certain
        return [], False


def _refuse_conflicts(rows: Sequence[LabelRow], spellings: Collection[str]) -> None:
    first: dict[tuple[str, ...], tuple[LabelRow, str]] = {}
    for row in rows:
        patient = row.patient if row.patient in spellings else identity(row.patient)
        knee = (_file_key(row.file) or identity(row.barcode) or patient, row.side, *visit_key(row))
        for reader, verdict in row.verdicts.items():
            other, earlier = first.setdefault((*knee, reader_key(reader)), (row, verdict))
            if earlier != verdict:
                remedy = "choose a reading project with --project" if other.project != row.project else _TELL_APART
                both = f"{earlier} in {other.where}, and {verdict} in {row.where}"
                raise UserError(f"conflicting grades for one knee: {both}; {remedy}")


def _has_another_barcode(rows: list[LabelRow], accession: str, relative: Path) -> bool:
    """A film that carries a barcode, and not the table's, is not the one that was graded."""
    in_folder = any(re.fullmatch(r"0\d{7}", part) for part in relative.parts[:-1])
    return any(row.barcode for row in rows) and bool(in_folder or re.fullmatch(r"0?166\d{8}", accession))
