"""Opening a results folder of any format as a study. Nothing is written to it."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai_siamgap.errors import UserError
from monai_siamgap.labels.layouts import find_knees
from monai_siamgap.labels.readings import read_readings
from monai_siamgap.labels.tables import Row, read_labels
from monai_siamgap.radiographs.film_tags import SIDE_TAGS
from monai_siamgap.records.names import side_in_text, stem
from monai_siamgap.results.journal import read_journal
from monai_siamgap.results.layout import FINISHED, JOURNAL
from monai_siamgap.study.observations import Film, Observation
from monai_siamgap.study.origins import current_tags, trace_films
from monai_siamgap.study.sides import settle_sides
from monai_siamgap.study.timeline import name_visits
from monai_siamgap.study.verdicts import add_labels, add_readings, results_of_readings

logger = logging.getLogger(__name__)


@dataclass
class Study:
    """A results folder with its readings and a label table.

    Attributes:
        results: the folder.
        request: its journal's first line.
        observations: in the order of ``predictions.csv``.
        labels: how many of the label table's rows have a grade, or call a knee replaced.
        unmatched: the places of those that fit no knee, or several.
        lost_readings: how many readings are of films that the results no longer have.
    """

    results: Path
    request: dict[str, Any]
    observations: list[Observation]
    labels: int = 0
    unmatched: tuple[str, ...] = ()
    lost_readings: int = 0

    def tags_of(self, film: Film) -> dict[str, str]:
        """A film's tags, read now."""
        return current_tags(film, self.results, self.request["inputs"])


def open_study(results: Path, labels: Path | None = None, project: str | None = None) -> Study:
    """Read a results folder, its readings, and ``labels``: a table, grade folders, or other results' readings.

    Raises:
        UserError: if the folder holds no results, or the table is unreadable or fits none of its films.
    """
    if not (results / JOURNAL).is_file():
        raise UserError(f"{results} holds no results; give the output folder of siamgap predict")
    request, *entries = read_journal(results)
    if not entries:
        raise UserError(f"{results} has no rows yet; run siamgap predict to its end")
    if not (request.get("served") or (results / FINISHED).is_file()):
        logger.warning("These results are unfinished; the same siamgap predict command continues them.")
    if request["shard"][1] > 1:
        logger.warning("These results are one shard of %d; siamgap merge joins them.", request["shard"][1])
    readings = read_readings(results)
    if labels and (other := results_of_readings(labels)):
        readings, labels = list(dict.fromkeys([*read_readings(other), *readings])), None
    rows = [] if labels is None else _from_folders(labels) if labels.is_dir() else read_labels(labels, project, False)
    films = trace_films(
        entries, request["inputs"], results, rows, labels and (labels if labels.is_dir() else labels.parent)
    )
    study = Study(results, request, [])
    by_film = {film: [Observation(film, row, *_side(study, film, row)) for row in film.entry["rows"]] for film in films}
    study.lost_readings = add_readings(by_film, readings, results, request["grades"])
    study.observations = [knee for knees in by_film.values() for knee in knees]
    name_visits(study.observations)
    settle_sides(study.observations)
    used, graded = add_labels(by_film), [row.where for row in rows if row.verdict]
    study.labels, study.unmatched = len(graded), tuple(where for where in graded if where not in used)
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


def _side(study: Study, film: Film, row: dict[str, Any]) -> tuple[str, str]:
    """A refused file has no side in the results, but its tags or its name may say which knee is missing."""
    if row["side"] or row["x0"] is not None or len(film.entry["rows"]) > 1:
        return row["side"], row["side_source"]
    tags = study.tags_of(film)
    if tagged := {tags.get(name, "") for name in SIDE_TAGS} - {""}:
        return (tagged.pop(), "DICOM tag") if tagged in ({"R"}, {"L"}) else ("", "")
    return (side, "file name") if (side := side_in_text(stem(film.path))) else ("", "")
