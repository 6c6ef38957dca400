"""Giving each knee what readers said of it, in ``siamgap review`` or in a label table."""

from collections import defaultdict
from pathlib import Path

from monai_siamgap.grades import PROBABILITY_COLUMNS, probability_cells
from monai_siamgap.labels.readings import ReaderGrade
from monai_siamgap.labels.tables import Row
from monai_siamgap.labels.visits import visit_key
from monai_siamgap.records.boxes import Box
from monai_siamgap.results.layout import JOURNAL, READINGS
from monai_siamgap.study.films import digest_of
from monai_siamgap.study.observations import Film, Observation

TABLE_READER = "label table"
Observations = dict[Film, list[Observation]]


def results_of_readings(labels: Path) -> Path | None:
    """The results folder, if ``--labels`` names one or its readings."""
    folder = labels.parent if labels.name == READINGS else labels
    return folder if (folder / JOURNAL).is_file() else None


def add_readings(observations: Observations, lines: list[ReaderGrade], results: Path, grades: list[int]) -> int:
    """Apply readings, and count those whose film or knee is no longer among the results."""
    readings = defaultdict(list)
    for reading in lines:
        readings[reading.film].append(reading)
    unused = set(lines)
    for film, knees in observations.items() if readings else ():
        own = readings.get(digest_of(film.entry, results), ())
        for reading in own:
            if not reading.box and reading.knee.isdigit() and int(reading.knee) < len(film.entry["rows"]):
                unused.discard(reading)
                _record(knees[int(reading.knee)], reading)
        # Boxes come after the rows, and the likeliest first, so that the order of reading decides nothing.
        boxes = [it for it in own if it.box]
        for reading in sorted(boxes, key=lambda it: max(_likeness(knee, it) for knee in knees), reverse=True):
            unused.discard(reading)
            _record(_drawn(film, knees, reading, grades), reading)
    return len(unused)


def _record(knee: Observation, reading: ReaderGrade) -> None:
    knee.reader_sides |= {reading.side} - {""}
    knee.verdicts[reading.reader] = reading.verdict
    if reading.sampled == "1" and not reading.box:  # a box is graded beside the model's answer
        knee.random[reading.reader] = reading.verdict


def _likeness(knee: Observation, reading: ReaderGrade) -> int:
    """How much says that a drawn box shows the knee of a row without a box: from 3 down to 0, for another knee."""
    if knee.box or knee.row["grade"] is not None:
        return 0
    if reading.side and knee.sides:
        return 3 if reading.side in knee.sides else 0
    said = set(knee.verdicts.values()) - {"unreadable"}
    if reading.verdict in said:
        return 2
    return int(not said or "replaced" not in said | {reading.verdict})


def _drawn(film: Film, knees: list[Observation], reading: ReaderGrade, grades: list[int]) -> Observation:
    """The knee that a drawn box shows: one that has a box there, or else a refused row that fits, or else a new one."""
    box = Box(*map(float, reading.box.split()))
    same = [it for it in knees if it.box and it.box.width * it.box.height and it.box.overlap(box) > 0.4]
    knee = same[0] if same else max(knees, key=lambda it: _likeness(it, reading))
    if not (same or _likeness(knee, reading)):
        knees.append(knee := Observation(film, dict.fromkeys(film.entry["rows"][0]) | {"reason_code": ""}))
    if knee.row["grade"] is None:
        if not knee.is_drawn:  # "unreadable" on a refused film is no verdict on a knee that was drawn on it
            knee.verdicts, knee.random = (
                {name: it for name, it in said.items() if it != "unreadable"} for said in (knee.verdicts, knee.random)
            )
        knee.row, knee.is_drawn = knee.row | box._asdict(), True
        if probabilities := list(map(float, reading.probabilities.split())):
            knee.row |= dict(zip(PROBABILITY_COLUMNS, probability_cells(grades, probabilities), strict=True))
            knee.row["grade"] = grades[probabilities.index(max(probabilities))]
    return knee


def add_labels(observations: Observations) -> set[str]:
    """Apply the films' rows of the label table, and give the places of the graded rows that found their knee.

    A row that names a file and no side grades each knee on that file. Any other row must fit one knee at one visit,
    which may have several films.
    """
    claims: dict[str, list[tuple[Observation, Row]]] = defaultdict(list)
    for knees in observations.values():
        for knee in (it for it in knees if not it.is_ruled_out):
            rows = _own_rows(knee, is_alone=len(knees) == 1)
            if rows and rows[0].side and rows[0].side != knee.side:
                knee.side, knee.side_source = rows[0].side, "table"
            graded = [row for row in rows if row.verdict]
            if len({(row.verdict, visit_key(row)) for row in graded}) == 1:
                for row in graded:
                    claims[row.where].append((knee, row))
    used = set()
    for where, claimed in claims.items():
        claimed = [it for it in claimed if it[0].box] or claimed
        claimed = [it for it in claimed if where in it[0].film.confirmed] or claimed
        if claimed[0][1]["file"] or len({(knee.visit, knee.side or knee) for knee, _ in claimed}) == 1:
            used.add(where)
            for knee, row in claimed:
                given = row.verdicts or {TABLE_READER: row.verdict}
                knee.verdicts, knee.random = given | knee.verdicts, given | knee.random
    return used


def _own_rows(knee: Observation, is_alone: bool) -> list[Row]:
    """A side that only the anatomy gives yields to the table's side of that file, and fits no row without a file."""
    rows, side = knee.film.labels, "" if knee.side_source == "anatomy" else knee.side
    if own := [row for row in rows if row.side and row.side == side]:
        return own
    if is_alone and not side and len({row.side for row in rows}) == 1 and rows[0]["file"]:
        return rows
    return [row for row in rows if not row.side]
