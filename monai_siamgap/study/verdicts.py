"""Giving each knee what readers said of it in ``siamgap review``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from monai_siamgap.labels.readings import ReaderGrade
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.layout import READINGS
from monai_siamgap.study.knees import StudyKnee

_SAME_KNEE = 0.4


def results_of_readings(labels: Path) -> Path | None:
    """The results folder, if ``--labels`` names one or its readings."""
    folder = labels.parent if labels.name == READINGS else labels
    return folder if ResultsFolder.is_at(folder) else None


def fits(reading: ReaderGrade, film: FilmRecord) -> bool:
    """Whether a reading of a film is of a drawn box, or of a knee that the film still has."""
    return bool(reading.box) or (reading.knee.isdigit() and int(reading.knee) < len(film.knees))


def with_readings(knees: Sequence[StudyKnee], readings: list[ReaderGrade], grades: Sequence[int]) -> list[StudyKnee]:
    """A film's knees with the readings that fit it, and with any further knees that readers drew."""
    knees = list(knees)
    for reading in (it for it in readings if not it.box):
        knees[int(reading.knee)] = _read(knees[int(reading.knee)], reading)
    # Boxes come after the rows, and the likeliest first, so that the order of reading decides nothing.
    boxes = [it for it in readings if it.box]
    for reading in sorted(boxes, key=lambda it: max(_likeness(knee, it) for knee in knees), reverse=True):
        if (knee := _shown_by(reading, knees)) is None:
            knees.append(knee := StudyKnee(knees[0].film, KneeRecord(), knees[0].visit))
        knees[knees.index(knee)] = _read(_drawn(knee, reading, grades), reading)
    return knees


def _read(knee: StudyKnee, reading: ReaderGrade) -> StudyKnee:
    said = {reading.reader: reading.verdict} if reading.verdict else {}  # it may only set the side
    is_random = reading.sampled == "1" and not reading.box  # a box is graded beside the model's answer
    return replace(
        knee,
        reader_sides=knee.reader_sides | ({reading.side} - {""}),
        readings={**knee.readings, **said},
        blind={**knee.blind, **said} if is_random else knee.blind,
    )


def _likeness(knee: StudyKnee, reading: ReaderGrade) -> int:
    """How much says that a drawn box shows the knee of a row without a box: from 3 down to 0, for another knee."""
    if knee.record.box or knee.record.grade is not None:
        return 0
    if reading.side and knee.sides:
        return 3 if reading.side in knee.sides else 0
    said = set(knee.verdicts.values()) - {"unreadable"}
    if reading.verdict in said:
        return 2
    return int(not said or "replaced" not in said | {reading.verdict})


def _shown_by(reading: ReaderGrade, knees: list[StudyKnee]) -> StudyKnee | None:
    """The knee that a drawn box shows: one that has a box there, or else a refused row that fits."""
    for knee in knees:
        box, drawn = knee.record.box, reading.drawn_box
        if box and drawn and box.width * box.height and box.overlap(drawn) > _SAME_KNEE:
            return knee
    likeliest = max(knees, key=lambda it: _likeness(it, reading))
    return likeliest if _likeness(likeliest, reading) else None


def _drawn(knee: StudyKnee, reading: ReaderGrade, grades: Sequence[int]) -> StudyKnee:
    if knee.record.grade is not None:
        return knee
    if not knee.is_drawn:  # "unreadable" on a refused film is no verdict on a knee that was drawn on it
        knee = replace(knee, readings=readable(knee.readings), blind=readable(knee.blind))
    return replace(knee, record=reading.on(replace(knee.record, box=reading.drawn_box), grades), is_drawn=True)


def readable(verdicts: Mapping[str, str]) -> dict[str, str]:
    """Those that say something of the knee, and not only of its film."""
    return {reader: verdict for reader, verdict in verdicts.items() if verdict != "unreadable"}
