"""Label tables as people save them: CSV with any usual separator, Excel, and the OAI's own."""

import csv
import io
import logging
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import BadZipFile

from monai_siamgap.errors import UserError
from monai_siamgap.files import from_cell
from monai_siamgap.grades import parse_grade
from monai_siamgap.labels.columns import (
    FINDING_ROLES,
    GRADE_ROLES,
    GROUP,
    Named,
    Roles,
    find_roles,
    mentions_grades,
    named_columns,
    places_of_header,
    require_certain,
)
from monai_siamgap.records.dates import read_dates, readings
from monai_siamgap.records.ids import identity

logger = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
TABLE_READER = "label table"
"""The reader of a table that names none."""

_HEADER_WITHIN = 50
_NO_VALUE = re.compile(r"|\.(:.*)?|na|n/a|#n/a|nan|null|none|-", re.I)
_REPLACED = re.compile(
    r"t[kj][ra]|uk[ra]|(total )?(knee )?(replaced|replacement|prosthesis|arthroplasty|implant)", re.I
)
_SIDES = {"R": r"r|rt|right|1(\.0)?|1: *right", "L": r"l|lt|left|2(\.0)?|2: *left"}  # the numbers are the OAI's
_SIDE_WORDS = re.compile(r"r|rt|right|re|rechts|l|lt|left|li|links|b|both|bilateral", re.I)
_TEXTS = ("file", "patient", "split", "project", "barcode", "date", "visit", "accession", GROUP)

Lines = list[list[str]]


@dataclass(frozen=True, slots=True)
class LabelRow:
    """What a table says of one knee, or of a film or a visit. What it does not say is empty.

    Attributes:
        where: the table and the row, for messages.
        number: the row's.
        side: ``R`` or ``L``.
        date: as YYYY-MM-DD.
        group: its cell in the column of ``--by``.
        verdicts: by reader: a grade, or ``replaced``.
    """

    where: str
    number: int = 0
    file: str = ""
    patient: str = ""
    side: str = ""
    split: str = ""
    project: str = ""
    barcode: str = ""
    date: str = ""
    visit: str = ""
    accession: str = ""
    group: str = ""
    verdicts: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class LabelTable:
    """A table's rows.

    Attributes:
        rows: one for each side that has a column of its own.
        folder: what its paths may start from.
        roles: the headers of the columns that have each role.
        unused: those of the others.
        named: the roles that the user named.
    """

    rows: Sequence[LabelRow] = ()
    folder: Path = Path()
    roles: Mapping[str, list[str]] = field(default_factory=dict)
    unused: Sequence[str] = ()
    named: Named = field(default_factory=dict)


def read_table(path: Path, key: str) -> LabelTable:
    """A dataset's own table: the rows below the first line that names a grade column and the ``key``.

    Raises:
        UserError: if the file cannot be read, or has no such line.
    """
    return _read(path, (key,), {}, of_films=False, needs_grades=True)


def read_labels(
    path: Path,
    project: str | None = None,
    columns: Sequence[str] = (),
    needs_grades: bool = True,
    by: str = "",
    finding: str = "",
) -> LabelTable:
    """A table about films, with their visits and readers. It logs which column had which role.

    Args:
        path: the file.
        project: of an OAI table, take only this reading project's rows.
        columns: the values of ``--column``.
        needs_grades: if false, a table that only tells patients, sides or visits will do.
        by: the header of a column that gives each row's group.
        finding: read this finding in place of the grades. A verdict is then its cell, under ``ROLE READER``.

    Raises:
        UserError: if the file cannot be read, or a column's meaning or a date is in doubt.
    """
    named = {**named_columns(columns, finding), **({GROUP: [by]} if by else {})}
    table = _read(path, ("file", "patient", "accession"), named, True, needs_grades, finding)
    used = (f"{role} = {', '.join(map(repr, headers))}" for role, headers in table.roles.items())
    logger.info("Columns: %s. Not used: %s.", "; ".join(used), ", ".join(map(repr, table.unused)) or "none")
    rows = [row for row in table.rows if project is None or identity(row.project) == identity(project)]
    if not rows:
        raise UserError(f"{path} has no row of reading project {project}")
    return replace(table, rows=rows)


def likely_headers(path: Path) -> list[str]:
    """For a user to choose from: the first line with the most known headers, and then with the most cells.

    Raises:
        UserError: if the file cannot be read.
    """
    tops = ([it.strip() for it in cells if it.strip()] for lines in _load(path) for cells in lines[:_HEADER_WITHIN])
    return max(tops, key=lambda cells: (len(cells) > 1, len(find_roles(cells, {}, True)), len(cells)), default=[])


def _read(
    path: Path, keys: Sequence[str], named: Named, of_films: bool, needs_grades: bool, finding: str = ""
) -> LabelTable:
    def faults(cells: list[str]) -> list[str]:
        """What keeps a line from being the header."""
        roles = find_roles(cells, named, of_films, finding)
        found = [f"the column {it!r}" for given in named.values() for it in given if not places_of_header(cells, it)]
        found += [f"a {' or '.join(keys)} column"] * roles.keys().isdisjoint(keys)
        if finding:
            wanted = f"a column {finding}, {finding}_medial or {finding}_lateral"
            return found + [wanted] * roles.keys().isdisjoint(FINDING_ROLES)
        unused = (cell for place, cell in enumerate(cells) if all(place not in it for it in roles.values()))
        may_go_without = len(roles) > 1 and ("grade" in named or not any(map(mentions_grades, unused)))
        return found + ["a grade column"] * (
            roles.keys().isdisjoint(GRADE_ROLES) and (needs_grades or not may_go_without)
        )

    sheets, tables = _load(path), []
    for lines in sheets:
        start = next((number for number, cells in enumerate(lines[:_HEADER_WITHIN]) if not faults(cells)), None)
        if start is not None and (table := _table(path, lines, start, named, of_films, finding)).rows:
            tables.append(table)
    tables = [it for it in tables if not it.roles.keys().isdisjoint(GRADE_ROLES)] or tables
    if len(tables) > 1:
        raise UserError(f"{path} has several sheets of grades; save the one that counts on its own")
    if not tables:
        tops = (cells for lines in sheets for cells in lines[:_HEADER_WITHIN])
        nearest = min(tops, key=lambda cells: (len(faults(cells)), -len(cells)), default=[])
        raise UserError(_without_header(path, nearest, faults(nearest), of_films, finding))
    return tables[0]


def _without_header(path: Path, nearest: list[str], missing: list[str], of_films: bool, finding: str) -> str:
    if not missing:
        return f"{path} has no rows below its header"
    # A line in which no header is known may be a patient's row.
    seen = (
        f" among {', '.join(map(repr, nearest))}"
        if any(map(mentions_grades, nearest)) or find_roles(nearest, {}, of_films)
        else ""
    )
    examples = (
        "medial=HEADER, or lateral or finding"
        if finding
        else "grade=HEADER, or grade_right and grade_left; --column grade= says that it has no grades"
    )
    advice = (
        f"name each with --column ROLE=HEADER, such as --column {examples}"
        if of_films
        else "give each knee a row of its own, under headers such as file, patient, side and grade"
    )
    return f"{path} lacks {' and '.join(missing)}{seen}; {advice}"


def _load(path: Path) -> list[Lines]:
    try:
        return _sheets(path) if path.suffix.lower() == ".xlsx" else _separations(path)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or as .xlsx") from error
    except (OSError, BadZipFile, KeyError, csv.Error) as error:  # the key is a part that a workbook would have
        raise UserError(f"{path} cannot be read as a table: {error}") from error


def _sheets(path: Path) -> list[list[list[str]]]:
    from openpyxl import load_workbook

    return [
        [["" if cell is None else str(cell) for cell in row] for row in sheet.iter_rows(values_only=True)]
        for sheet in load_workbook(path, data_only=True)
    ]


def _separations(path: Path) -> list[list[list[str]]]:
    """The text split at each usual separator. Only the right one gives a header."""
    text = path.read_text(encoding="utf-8-sig")
    return [list(csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)) for mark in ",;\t|"]


def _table(path: Path, lines: Lines, start: int, named: Named, of_films: bool, finding: str) -> LabelTable:
    header = lines[start]
    roles = find_roles(header, named, of_films, finding)
    try:
        require_certain(roles, header, named)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    used = {place for places in roles.values() for place in places}
    first = start + 1
    if "src_subject_id" in header and not any(cell.strip().isdigit() for line in lines[first:][:1] for cell in line):
        first += 1  # the NDA's tables describe their columns in a second row
    body = {}
    for number, cells in enumerate(lines[first:], first + 1):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(f"{path}, row {number}: more cells than the header has; quote text that has a separator")
        if cells != header and any(cell.strip() for place, cell in enumerate(cells) if place in used):
            body[number] = [from_cell(cell.strip()) for cell in cells] + [""] * (len(header) - len(cells))
    unused = [place for place, name in enumerate(header) if place not in used and name.strip()]
    if of_films and "side" not in named and roles.keys().isdisjoint(("side", "grade_right", "grade_left")):
        _refuse_unnamed_sides(path, header, unused, list(body.values()))
    if "file" in roles and "patient" not in roles and "patient" not in named:
        _refuse_shared_ids(path, header, roles["file"][0], unused, list(body.values()))
    rows = [
        row
        for number, cells in body.items()
        for row in _rows(f"{path}, row {number}", number, cells, header, roles, of_films)
    ]
    if "consensus" in roles and "consensus" not in named:
        _refuse_a_flag(header[roles["consensus"][0]], rows)
    headers = {role: [header[place].strip() for place in places] for role, places in roles.items()}
    return LabelTable(_with_dates(rows, headers), path.parent, headers, [header[it].strip() for it in unused], named)


def _refuse_unnamed_sides(path: Path, header: list[str], places: list[int], body: Lines) -> None:
    """Without such a column, one knee's grade could go to the other."""
    for place in places:
        cells = {line[place].lower() for line in body if not _NO_VALUE.fullmatch(line[place])}
        are_numbers = "side" in re.findall("[a-z]+", header[place].lower()) and cells <= {"0", "1", "2"}
        if cells - {"b"} and (are_numbers or all(map(_SIDE_WORDS.fullmatch, cells))):
            raise UserError(
                f"{path}: the column {header[place]!r} holds sides; if they are those of the graded knees, add "
                f"--column side={shlex.quote(header[place])}, and if not, --column side="
            )


def _refuse_shared_ids(path: Path, header: list[str], file: int, places: list[int], body: Lines) -> None:
    """An id that several files share is no row's number. If it is a patient's, they must stay in one split."""
    for place in set(places_of_header(header, "id")).intersection(places):
        pairs = {(line[place], line[file]) for line in body if line[place]}
        if len(dict(pairs)) < len(pairs):
            raise UserError(
                f"{path}: several files share a value of {header[place]!r}; if it is the patient, add "
                f"--column patient={shlex.quote(header[place])}, and if not, --column patient="
            )


def _refuse_a_flag(header: str, rows: Sequence[LabelRow]) -> None:
    """A column of 0 and 1 that goes below all of a knee's readers may only say whether it was adjudicated."""
    agreed = [row for row in rows if "consensus" in row.verdicts]
    if all(row.verdicts["consensus"] in ("0", "1") for row in agreed):
        for row in agreed:
            others = [it for reader, it in row.verdicts.items() if reader != "consensus"]
            if others and row.verdicts["consensus"] < min(others):
                raise UserError(
                    f"{row.where}: {header!r} may be the agreed grade or only a flag; add "
                    f"--column consensus={shlex.quote(header)} if it is the grade, and --column consensus= if not"
                )


def _rows(
    where: str, number: int, cells: list[str], header: list[str], roles: Roles, of_films: bool
) -> Iterator[LabelRow]:
    def cell(role: str) -> str:
        return cells[roles[role][0]] if role in roles else ""

    def verdicts(places: Mapping[str, int]) -> dict[str, str]:
        return {reader: verdict for reader, place in places.items() if (verdict := _verdict(where, cells[place]))}

    texts = {role: cell(role) for role in _TEXTS}
    texts |= {role: "" for role in ("date", "visit", "accession") if _NO_VALUE.fullmatch(texts[role])}
    texts[GROUP] = _category(texts[GROUP])
    side = next((side for side, words in _SIDES.items() if re.fullmatch(words, cell("side"), re.I)), "")
    if of_films and cell("side") and not side:  # training does not need the side
        raise UserError(f"{where}: unknown side {cell('side')!r}; write R or L; if it is no side, add --column side=")
    reader, graded = cell("reader") or TABLE_READER, roles.get("grade", [])
    for own_side, role in (("R", "grade_right"), ("L", "grade_left")):
        if role in roles:
            said = verdicts({reader: roles[role][0]})
            yield LabelRow(f"{where} ({own_side})", number, side=own_side, verdicts=said, **texts)
    if roles.keys().isdisjoint(("grade_right", "grade_left")):
        readers = {reader: graded[0]} if len(graded) == 1 else {header[place].strip(): place for place in graded}
        readers |= {"consensus": roles["consensus"][0]} if "consensus" in roles else {}
        levels = {f"{role} {reader}": level for role in FINDING_ROLES if (level := _category(cell(role)))}
        yield LabelRow(where, number, side=side, verdicts=verdicts(readers) | levels, **texts)


def _category(cell: str) -> str:
    """Empty for a missing value. "None" can be a trial's arm, or a finding's level."""
    return "" if _NO_VALUE.fullmatch(cell) and cell.lower() != "none" else " ".join(cell.split())


def _verdict(where: str, cell: str) -> str:
    if (grade := parse_grade(cell)) is not None:
        return str(grade)
    if not (_NO_VALUE.fullmatch(cell) or _REPLACED.fullmatch(cell)):
        raise UserError(f"{where}: unknown grade {cell!r}; KL grades are 0 to 4")
    return "replaced" if _REPLACED.fullmatch(cell) else ""


def _with_dates(rows: list[LabelRow], headers: Mapping[str, list[str]]) -> list[LabelRow]:
    """Spell dates one way. Without a date column, a visit column may hold them."""
    role = "date" if "date" in headers else "visit"
    has_grades = any(row.verdicts for row in rows)
    # A visit that never took place may have any note for its date.
    cells = {
        it.where: text
        for it in rows
        if (text := getattr(it, role)) and (it.verdicts or not has_grades or readings(text))
    }
    if role == "visit" and not (cells and all(map(readings, cells.values()))):
        return rows
    dates = dict(zip(cells, map(str, read_dates(list(cells.items()), headers[role][0])), strict=True))
    return [replace(row, date=dates.get(row.where, ""), visit=row.visit if role == "date" else "") for row in rows]
