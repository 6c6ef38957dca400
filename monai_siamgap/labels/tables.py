"""Label tables as people save them: CSV with any usual separator, Excel, and the OAI's own."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from zipfile import BadZipFile

from monai_siamgap.errors import UserError
from monai_siamgap.files import from_cell
from monai_siamgap.grades import parse_grade
from monai_siamgap.labels.readers import (
    CONSENSUS,
    NO_VALUE,
    READER,
    REPLACED,
    mentions_grades,
    reader_columns,
    verdict_that_counts,
)
from monai_siamgap.records.dates import read_dates, readings
from monai_siamgap.records.ids import identity

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")

# Headers are compared in lower case, without spaces or punctuation. Of two that fit, the earlier pattern wins.
_HEADERS = {
    "file": ["file(name|path)?", "(image|img|film)(file|name|path)?", "path"],
    "grade": [r"(v\d\d)?xrkl|kl(grade|score|g)?|kellgrenlawrence(grade)?", "grade", "label"],
    "patient": ["(patient|participant|subject)(id|no|number)?|srcsubjectid", "id", "mrn|medicalrecord(no|number)"],
    "side": ["(knee)?side|laterality", "knee|leg|limb"],
    "split": ["split", "subset|partition|set"],
    "project": ["readprj"],
    "barcode": [r"(v\d\d)?barcdbu|barcode"],
}
_FILM = "(study|exam(ination)?|xray|xr|film|image|imaging|radiograph[y]?|acquisition|acquired|scan|taken|performed)"
_DATE = "(date(time)?|dt)"
# No pattern fits the date of a birth, a reading or an operation.
_VISIT_HEADERS = {
    "date": [
        f"(knee)?{_FILM}+{_DATE}|{_DATE}(of)?(the)?{_FILM}+|(aufnahme|untersuchungs)datum",
        f"(series|content|visit){_DATE}|dateofvisit",
        f"{_DATE}|datum",
    ],
    "visit": [
        "(study)?(visit|timepoint)(id|no|number|name|label|code|month)?",
        "wave",
        "session",
        "followup",
        "year",
        "month",
    ],
    "accession": ["accession(id|no|nr|num|number)?|acc(no|nr|num|number)", "acc"],
}
_READER_HEADERS = {"reader": [f"({READER})(id|name|no|number|initials)?|(read|graded)by"]}
_DATE_FORMAT = re.compile(r"(yy+mm+dd|(ddmm+|mmdd)yy+)$")
_HEADER_WITHIN = 50
_HINT = "; give each knee a row of its own, under headers such as file, patient, side and grade"
_SIDES = {"R": r"r|rt|right|1(\.0)?|1: *right", "L": r"l|lt|left|2(\.0)?|2: *left"}


class Row(dict[str, str]):
    """A table's row by standard column names. A column that the table lacks reads as empty."""

    where = ""
    """The table and the row's number, for messages."""
    by_reader: Mapping[str, int] = {}
    """Each reader's grade, if the table names readers. The ``grade`` is then the one that counts."""
    replaced_by: tuple[str, ...] = ()
    """The readers who call the knee replaced."""

    def __missing__(self, column: str) -> str:
        return ""

    @property
    def grade(self) -> int | None:
        """The KL grade, or None where the cell says that there is none or that the knee is replaced."""
        grade = parse_grade(self["grade"])
        if grade is None and not (NO_VALUE.fullmatch(self["grade"]) or REPLACED.fullmatch(self["grade"])):
            raise UserError(f"{self.where}: unknown grade {self['grade']!r}; KL grades are 0 to 4")
        return grade

    @property
    def verdict(self) -> str:
        """The grade as text, ``replaced``, or empty."""
        if (grade := self.grade) is not None:
            return str(grade)
        return "replaced" if REPLACED.fullmatch(self["grade"]) else ""

    @property
    def verdicts(self) -> dict[str, str]:
        """Each reader's ``verdict``, if the table names readers."""
        return {reader: str(it) for reader, it in self.by_reader.items()} | dict.fromkeys(self.replaced_by, "replaced")

    @property
    def side(self) -> str:
        """``R``, ``L`` or empty. As in the OAI, 1 is right and 2 is left."""
        side = next((side for side, words in _SIDES.items() if re.fullmatch(words, self["side"], re.I)), "")
        if self["side"] and not side:
            raise UserError(f"{self.where}: unknown side {self['side']!r}; write R or L")
        return side


def read_table(path: Path, keys: Iterable[str], visits: bool = False, needs_grades: bool = True) -> list[Row]:
    """The rows below the first line that names a grade column and one of ``keys``.

    With ``visits``, rows also have the table's ``date`` (as YYYY-MM-DD), ``visit`` and ``accession``. The table
    may then have several readers, in a reader column or in a column each; a knee still gets one row. Without
    ``needs_grades``, a table that only tells patients, sides or visits will do.

    Raises:
        UserError: if the file cannot be read, has no such line, or has a date that is in doubt.
    """
    keys, headers = tuple(keys), _HEADERS | (_VISIT_HEADERS | _READER_HEADERS if visits else {})

    def has_grades(cells: list[str]) -> bool:
        return "grade" in _columns(cells, headers) or (visits and bool(reader_columns(cells, [])))

    def has_key(cells: list[str]) -> bool:
        return not _columns(cells, headers).keys().isdisjoint(keys)

    def is_header(cells: list[str]) -> bool:
        return has_grades(cells) and has_key(cells)

    def is_header_without_grades(cells: list[str]) -> bool:
        return len(_columns(cells, headers)) > 1 and has_key(cells) and not mentions_grades(cells)

    try:
        sheets = _sheets(path) if path.suffix.lower() == ".xlsx" else _separations(path)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or as .xlsx") from error
    except (OSError, BadZipFile, csv.Error) as error:
        raise UserError(f"{path} cannot be read as a table: {error}") from error
    tables = [rows for sheet in sheets if (rows := _rows(path, sheet, headers, is_header))]
    if not (tables or needs_grades):
        tables = [rows for sheet in sheets if (rows := _rows(path, sheet, headers, is_header_without_grades))]
    if len(tables) > 1:
        raise UserError(f"{path} has several sheets of grades; save the one that counts on its own")
    if not tables:
        wanted = {"a grade column": has_grades, f"a {' or '.join(keys)} column": has_key}
        tops = (cells for sheet in sheets for cells in sheet[:_HEADER_WITHIN])
        missing = min(([it for it, has in wanted.items() if not has(cells)] for cells in tops), key=len, default=wanted)
        fault = f"it lacks {' and '.join(missing)}" if missing else "its header has no rows below it"
        raise UserError(f"{path} has no rows under a header that can be used: {fault}" + _HINT)
    return tables[0]


def read_labels(path: Path, project: str | None = None, needs_grades: bool = True) -> list[Row]:
    """The rows of a table about films, with their visits and readers; of an OAI table, those of one ``project``."""
    rows = read_table(path, ["file", "patient", "accession"], visits=True, needs_grades=needs_grades)
    rows = [row for row in rows if project is None or identity(row["project"]) == identity(project)]
    if not rows:
        raise UserError(f"{path} has no row of reading project {project}")
    return rows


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


def _columns(header: list[str], headers: dict[str, list[str]]) -> dict[str, list[int]]:
    names = [_DATE_FORMAT.sub("", re.sub(r"[^a-z\d]", "", cell.lower())) for cell in header]
    columns = {}
    for column, patterns in headers.items():
        for pattern in reversed(patterns):
            if places := [place for place, name in enumerate(names) if re.fullmatch(pattern, name)]:
                columns[column] = places
    return columns


def _rows(
    path: Path, lines: list[list[str]], headers: dict[str, list[str]], is_header: Callable[[list[str]], bool]
) -> list[Row]:
    start = next((number for number, cells in enumerate(lines[:_HEADER_WITHIN]) if is_header(cells)), None)
    if start is None:
        return []
    header = lines[start]
    columns = _columns(header, headers)
    for column, places in columns.items():
        if len(places) > 1:
            names = " and ".join(repr(header[place]) for place in places)
            raise UserError(f"{path}: {names} could each be the {column} column; keep one")
    # The NDA's tables describe their columns in a second header row.
    skipped = start + (2 if "src_subject_id" in header else 1)
    if "side" not in columns and "file" not in columns:
        for name, *cells in zip_longest(header, *lines[skipped:], fillvalue=""):
            if any(cells) and all(re.fullmatch("|r|l|right|left", cell.strip(), re.I) for cell in cells):
                raise UserError(f"{path}: the column {name!r} holds sides; if they are the knees', name it 'side'")
    readers = _readers(path, header, lines[skipped:], columns) if "reader" in headers else {}
    rows = []
    for number, cells in enumerate(lines[skipped:], skipped + 1):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(f"{path}, row {number}: more cells than the header has; quote text that has a separator")
        row = Row({name: from_cell(cells[at].strip()) for name, (at,) in columns.items() if at < len(cells)})
        row.where = f"{path}, row {number}"
        if any(row.values()) and cells != header:
            if readers:
                _give_grades(row, {name: cells[at].strip() for name, at in readers.items() if at < len(cells)})
            rows.append(row)
    _read_visits(rows, {column: header[at] for column, (at,) in columns.items() if column in _VISIT_HEADERS})
    return _join_readers(rows) if "reader" in columns and not readers else rows


def _readers(path: Path, header: list[str], lines: list[list[str]], columns: dict[str, list[int]]) -> dict[str, int]:
    """Each reader's column. A plain grade column beside two or more of them holds their consensus."""
    places, plain = reader_columns(header, lines), columns.get("grade", [])
    readers = {header[place].strip(): place for place in places}
    if len(readers) < len(places):
        raise UserError(f"{path}: two readers' columns have the same header; give each its own")
    if readers and plain:
        return {CONSENSUS if len(readers) > 1 else header[plain[0]].strip(): plain[0]} | readers
    return readers


def _give_grades(row: Row, cells: Mapping[str, object]) -> None:
    for reader, cell in cells.items():
        row["grade"] = str(cell)
        if row.grade is not None:
            row.by_reader = {**row.by_reader, reader: row.grade}
        elif row.verdict:
            row.replaced_by += (reader,)
    row["grade"] = verdict_that_counts(row.verdicts)


def _join_readers(rows: list[Row]) -> list[Row]:
    """One row for the rows that differ only in reader and grade. A reader's second, other grade stays a row."""
    names: dict[str, str] = {}
    first: dict[tuple[str, ...], Row] = {}
    joined = []
    for row in rows:
        reader = names.setdefault(identity(row["reader"]), row["reader"] or "unnamed")
        knee = (row.side, *(identity(row[it]) for it in ("file", "patient", "project", "barcode", *_VISIT_HEADERS)))
        other, verdict = first.setdefault(knee, row), row.verdict
        if other is row or (verdict and other.verdicts.get(reader, verdict) != verdict):
            joined.append(other := row)
        _give_grades(other, {reader: row["grade"]})
    return joined


def _read_visits(rows: list[Row], headers: dict[str, str]) -> None:
    """Empty the cells that say "none", and spell dates one way. A visit column may hold dates too."""
    for row in rows:
        row.update({column: "" for column in headers if NO_VALUE.fullmatch(row[column])})
    column = "date" if "date" in headers else "visit"
    has_grades = any("grade" in row for row in rows)
    # A visit that never took place may have any note for its date.
    dated = [it for it in rows if it[column] and (readings(it[column]) or it.verdict or not has_grades)]
    if column == "visit" and not (dated and all(readings(row[column]) for row in dated)):
        return
    dates = read_dates([(row.where, row[column]) for row in dated], headers[column])
    for row in rows:
        row[column] = ""
    for row, day in zip(dated, dates, strict=True):
        row["date"] = day.isoformat()
