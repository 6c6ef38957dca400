"""Putting films, readings and a label table together as a study. Every command does so here, and nothing is written."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from monai_siamgap.errors import UserError
from monai_siamgap.labels.calipers import ReaderCaliper, read_calipers
from monai_siamgap.labels.draws import Draw, read_draws
from monai_siamgap.labels.layouts import find_knees
from monai_siamgap.labels.readers import reader_key
from monai_siamgap.labels.readings import ReaderGrade, read_readings
from monai_siamgap.labels.tables import TABLE_READER, LabelRow, LabelTable, read_labels
from monai_siamgap.records.knees import SideSource
from monai_siamgap.records.measurements import MeasurementInfo
from monai_siamgap.records.names import side_in_text, stem
from monai_siamgap.results import ResultsFolder
from monai_siamgap.study.knees import StudyFilm, StudyKnee
from monai_siamgap.study.origins import trace_films
from monai_siamgap.study.pairing import with_labels
from monai_siamgap.study.sides import settle_sides
from monai_siamgap.study.stored_films import stored_films
from monai_siamgap.study.timeline import name_visits
from monai_siamgap.study.verdicts import fits, results_of_readings, with_readings
from monai_siamgap.study.widths import with_calipers

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    """Films and their knees, with all that is known of them.

    Attributes:
        films, knees: in the order of ``predictions.csv``.
        table: the label table, which may be empty.
        unmatched: its graded rows that fit no knee or several, each with the reason.
        lost_readings: how many readings are of films that the study does not have.
        draws: of the random samples.
    """

    films: list[StudyFilm]
    knees: list[StudyKnee]
    table: LabelTable
    unmatched: Mapping[LabelRow, str]
    lost_readings: int
    draws: Sequence[Draw] = ()


def assemble(
    films: Sequence[StudyFilm], table: LabelTable, readings: Sequence[ReaderGrade] = (), grades: Sequence[int] = ()
) -> Study:
    """A study of some films. ``grades`` are the model's, for the boxes that readers drew."""
    table, readings = _with_one_spelling(table, readings)
    films, knees = trace_films(films, table), []
    by_film, unused = defaultdict(list), set(readings)
    for reading in readings:
        by_film[reading.film].append(reading)
    for film, visit in zip(films, name_visits(films), strict=True):
        own = [it for it in by_film.get(film.record.read_as, ()) if fits(it, film.record)]
        unused.difference_update(own)
        found = [_with_told_side(StudyKnee(film, it, visit, index)) for index, it in enumerate(film.record.knees)]
        knees += with_readings(found, own, grades) if own else found
    knees, unmatched = with_labels(settle_sides(knees), table.rows)
    return Study(films, knees, table, unmatched, len(unused))


def assemble_results(
    results: ResultsFolder, table: LabelTable | None = None, other: ResultsFolder | None = None
) -> Study:
    """The study of a results folder, with its readings and those of an ``other`` folder of the same films."""
    table, readings = table or LabelTable(), read_readings(results.path)
    films, calipers = stored_films(results, table.rows), read_calipers(results.path)
    draws = read_draws(results.path, [film.record for film in films], readings)
    if other:
        records, theirs = other.films(), read_readings(other.path)
        draws = [*read_draws(other.path, records, theirs), *draws]
        readings = [*theirs, *readings]
        firsts = {it.digest: it.first_digest for it in records if it.first_digest}  # films that were corrected there
        renamed = {it.record.read_as: firsts[it.record.digest] for it in films if it.record.digest in firsts}
        films = [
            replace(it, record=replace(it.record, first_digest=renamed.get(it.record.read_as, it.record.first_digest)))
            for it in films
        ]
        readings = list(dict.fromkeys(replace(it, film=renamed.get(it.film, it.film)) for it in readings))
        draws = [draw.renamed(renamed) for draw in draws]
        calipers = [replace(it, film=renamed.get(it.film, it.film)) for it in (*read_calipers(other.path), *calipers)]
    study = assemble(films, table, readings, results.request.model.grades)
    return replace(study, knees=_with_widths(study.knees, calipers, results.request.measurements), draws=draws)


def open_study(
    results: ResultsFolder,
    labels: Path | None = None,
    project: str | None = None,
    columns: Sequence[str] = (),
    by: str = "",
    finding: str = "",
) -> Study:
    """:func:`assemble_results` with the options of a command, which is told what did not fit.

    Args:
        results: the folder.
        labels: a table, grade folders, or another results folder or its readings.
        project, columns, by, finding: as for :func:`read_labels`.

    Raises:
        UserError: if there are no results, or the table is unreadable or fits none of the films.
    """
    other = results_of_readings(labels) if labels else None
    if (project or columns or by) and (other or not labels or labels.is_dir()):
        raise UserError("--column, --project and --by are about a label table; give one with --labels")
    table = None
    if labels and not other:
        table = _from_folders(labels) if labels.is_dir() else read_labels(labels, project, columns, False, by, finding)
    study = assemble_results(results, table, ResultsFolder(other) if other else None)
    if not study.films:
        raise UserError(f"{results.path} has no rows yet; run siamgap predict to its end")
    if not results.is_finished:
        logger.warning("These results are unfinished; the same siamgap predict command continues them.")
    if (shards := results.request.shard[1]) > 1:
        logger.warning("These results are one shard of %d; siamgap merge joins them.", shards)
    if table:
        _tell_of_table(study, f"no row of {labels} fits a knee in {results.path}")
    if study.lost_readings:
        logger.warning("%d readings are of films that are no longer among the results.", study.lost_readings)
    return study


def _with_widths(
    knees: list[StudyKnee], calipers: Sequence[ReaderCaliper], infos: Sequence[MeasurementInfo]
) -> list[StudyKnee]:
    """Of a reader's two lines on one caliper, the later in the list counts."""
    by_film = defaultdict(list)
    for line in {it.key: it for it in calipers}.values():
        by_film[line.film].append(line)

    def corrected(knee: StudyKnee) -> StudyKnee:
        if knee.index is None or not (lines := by_film.get(knee.film.record.read_as)):
            return knee
        record, used = with_calipers(knee.record, knee.index, infos, lines)
        return replace(knee, record=record, calipers=tuple(used))

    return list(map(corrected, knees))


def _tell_of_table(study: Study, none_fits: str) -> None:
    """By row numbers alone, since a file's name may be a patient's."""
    graded, reasons = sum(bool(row.verdicts) for row in study.table.rows), defaultdict(list)
    for row, why in study.unmatched.items():
        reasons[why].append(row.number)
    if len(study.unmatched) == graded and (
        graded or not any(film.rows or any(it.group for it in film.named) for film in study.films)
    ):
        advice = "give it a file column with the paths of predictions.csv, or the patients that the films have"
        raise UserError(f"{none_fits}: {max(reasons, key=lambda it: len(reasons[it]), default=advice)}")
    if not graded:
        logger.warning("The label table has no grades, so it only tells patients, sides and visits.")
    for why, numbers in reasons.items():
        shown = ", ".join(map(str, sorted(set(numbers))[:20])) + " and more" * (len(set(numbers)) > 20)
        logger.warning(
            "%d of %d labels are not used (%s): %s.",
            len(numbers),
            graded,
            f"rows {shown}" if any(numbers) else "images",
            why,
        )


def _from_folders(folder: Path) -> LabelTable:
    rows = [
        LabelRow(f"image {number}", file=it.path.relative_to(folder).as_posix(), verdicts={TABLE_READER: str(it.grade)})
        for number, it in enumerate(find_knees(folder), 1)
    ]
    return LabelTable(rows, folder)


def _with_one_spelling(table: LabelTable, readings: Sequence[ReaderGrade]) -> tuple[LabelTable, list[ReaderGrade]]:
    """A name in another letter case is the same reader."""
    names = {*(it.reader for it in readings), *(name for row in table.rows for name in row.verdicts)}
    spelled = {reader_key(name): name for name in sorted(names, reverse=True)}
    if len(spelled) == len(names):
        return table, list(readings)
    rows = [
        replace(it, verdicts={spelled[reader_key(name)]: v for name, v in it.verdicts.items()}) for it in table.rows
    ]
    return replace(table, rows=rows), [replace(it, reader=spelled[reader_key(it.reader)]) for it in readings]


def _with_told_side(knee: StudyKnee) -> StudyKnee:
    """A refused file has no side in the results, but its tags or its name may say which knee is missing."""
    film = knee.film
    if knee.side or knee.record.box or len(film.record.knees) > 1:
        return knee
    if tagged := {film.tags.image_laterality, film.tags.laterality} - {""}:
        return knee.with_side(tagged.pop(), SideSource.TAG) if tagged in ({"R"}, {"L"}) else knee
    return knee.with_side(side, SideSource.FILE) if (side := side_in_text(stem(film.path))) else knee
