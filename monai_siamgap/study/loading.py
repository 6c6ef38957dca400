"""Opening a results folder of any format as a study. Nothing is written to it."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from monai_siamgap.errors import UserError
from monai_siamgap.labels.layouts import find_knees
from monai_siamgap.labels.readings import ReaderGrade, read_readings
from monai_siamgap.labels.tables import Row, read_labels
from monai_siamgap.records.knees import SideSource
from monai_siamgap.records.names import side_in_text, stem
from monai_siamgap.results import ResultsFolder
from monai_siamgap.study.knees import StudyFilm, StudyKnee
from monai_siamgap.study.origins import current_tags, trace_films
from monai_siamgap.study.sides import settle_sides
from monai_siamgap.study.timeline import name_visits
from monai_siamgap.study.verdicts import fits, results_of_readings, with_labels, with_readings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    """A results folder with its readings and a label table.

    Attributes:
        results: the folder.
        knees: in the order of ``predictions.csv``.
        labels: how many of the label table's rows have a grade, or call a knee replaced.
        unmatched: the places of those that fit no knee, or several.
        lost_readings: how many readings are of films that the results no longer have.
    """

    results: ResultsFolder
    knees: list[StudyKnee]
    labels: int
    unmatched: tuple[str, ...]
    lost_readings: int


def open_study(results: Path, labels: Path | None = None, project: str | None = None) -> Study:
    """Read a results folder, its readings, and ``labels``: a table, grade folders, or other results' readings.

    Raises:
        UserError: if the folder holds no results, or the table is unreadable or fits none of its films.
    """
    folder, readings = ResultsFolder(results), read_readings(results)
    if labels and (other := results_of_readings(labels)):
        readings, labels = list(dict.fromkeys([*read_readings(other), *readings])), None
    rows = [] if labels is None else _from_folders(labels) if labels.is_dir() else read_labels(labels, project, False)
    if not (films := trace_films(folder, rows, labels and (labels if labels.is_dir() else labels.parent))):
        raise UserError(f"{results} has no rows yet; run siamgap predict to its end")
    if not folder.is_finished:
        logger.warning("These results are unfinished; the same siamgap predict command continues them.")
    if (shards := folder.request.shard[1]) > 1:
        logger.warning("These results are one shard of %d; siamgap merge joins them.", shards)
    knees, lost_readings = _read_knees(folder, films, readings)
    knees, used = with_labels(settle_sides(knees))
    graded = [row.where for row in rows if row.verdict]
    study = Study(folder, knees, len(graded), tuple(where for where in graded if where not in used), lost_readings)
    if labels and not (used if graded else any(film.labels for film in films)):
        raise UserError(
            f"no row of {labels} fits a knee in {results}; give it a file column with the paths of predictions.csv, "
            "or the patient, side and date that the films have"
        )
    if labels and not graded:
        logger.warning("The label table has no grades, so it only tells patients, sides and visits.")
    if study.unmatched:
        logger.warning("%d of %d labels fit no knee, or several%s.", len(study.unmatched), len(graded), _shown(study))
    if study.lost_readings:
        logger.warning("%d readings are of films that are no longer among the results.", study.lost_readings)
    return study


def _read_knees(
    results: ResultsFolder, films: list[StudyFilm], readings: list[ReaderGrade]
) -> tuple[list[StudyKnee], int]:
    """The films' knees with their readings, and how many readings' films or knees are no longer among them."""
    by_film, unused, knees = defaultdict(list), set(readings), []
    for reading in readings:
        by_film[reading.film].append(reading)
    for film, visit in zip(films, name_visits(films), strict=True):
        own = [it for it in by_film.get(film.record.digest, ()) if fits(it, film.record)]
        unused.difference_update(own)
        found = [_with_told_side(StudyKnee(film, record, visit), results) for record in film.record.knees]
        knees += with_readings(found, own, results.request.model.grades) if own else found
    return knees, len(unused)


def _shown(study: Study) -> str:
    """Row numbers alone, since a file's name may be a patient's."""
    numbers = [where.rpartition(", row ")[2] for where in study.unmatched[:20] if ", row " in where]
    return f": rows {', '.join(numbers)}{' and more' * (len(study.unmatched) > 20)}" if numbers else ""


def _from_folders(folder: Path) -> list[Row]:
    rows = []
    for number, knee in enumerate(find_knees(folder)):
        rows.append(Row(file=knee.path.relative_to(folder).as_posix(), grade=str(knee.grade)))
        rows[-1].where = f"image {number + 1}"
    return rows


def _with_told_side(knee: StudyKnee, results: ResultsFolder) -> StudyKnee:
    """A refused file has no side in the results, but its tags or its name may say which knee is missing."""
    film = knee.film
    if knee.side or knee.record.box or len(film.record.knees) > 1:
        return knee
    tags = current_tags(film.record, film.path, results)
    if tagged := {tags.image_laterality, tags.laterality} - {""}:
        return knee.with_side(tagged.pop(), SideSource.TAG) if tagged in ({"R"}, {"L"}) else knee
    return knee.with_side(side, SideSource.FILE) if (side := side_in_text(stem(film.path))) else knee
