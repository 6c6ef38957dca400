"""``siamgap prepare``: films and their readers' grades to a training dataset, split by patient.

Its knees, grades and patients are those that ``siamgap cohort`` finds.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from tqdm import tqdm

from monai_siamgap.anatomy import FilmResult
from monai_siamgap.anatomy.finder import finder_of
from monai_siamgap.bundles import Bundle
from monai_siamgap.compute import choose_device
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.datasets.writing import DatasetWriter, LeftOut
from monai_siamgap.errors import UserError
from monai_siamgap.files import walk
from monai_siamgap.labels.layouts import LabelledCrop
from monai_siamgap.labels.readers import UNRESOLVED
from monai_siamgap.labels.tables import read_labels
from monai_siamgap.radiographs.film_tags import FilmTags
from monai_siamgap.radiographs.reading import is_image, read_named
from monai_siamgap.records.boxes import CROP_SIZE
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import SideSource
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.identity import content_of
from monai_siamgap.study.knee_visits import KneeVisit, knee_visits
from monai_siamgap.study.knees import EXCLUSIONS, StudyFilm, StudyKnee
from monai_siamgap.study.loading import Study, assemble, open_study
from monai_siamgap.study.origins import match_films
from monai_siamgap.transforms.pixels import cut_box

logger = logging.getLogger(__name__)

_SAME_KNEE = 0.8


def prepare(films: Path, table: Path, output: Path, project: str | None = None, columns: Sequence[str] = ()) -> LeftOut:
    """Cut out each labelled knee, and write ``crops/``, ``labels.csv`` and ``unmatched.csv`` into a new folder.

    Args:
        films: a folder of radiographs.
        table: grades by file, OAI barcode, patient or accession number, with the side where a film has two knees,
            and the date or visit where a patient has several.
        output: the dataset's folder.
        project: use only the rows of this OAI reading project.
        columns: each ``ROLE=HEADER``, for the table's columns whose meaning is not certain.

    Returns:
        Each row, film and knee that was left out, and why.

    Raises:
        UserError: on conflicting grades, or if no knee could be matched. Nothing is written then.
    """
    writer, labels = _writer_for(films, output), read_labels(table, project, columns)
    unread = [
        StudyFilm(FilmRecord(file=str(path), knees=()), path.absolute(), films.absolute(), FilmTags.read(path))
        for path in walk(films)
        if is_image(path)
    ]
    named = {film for film, match in zip(unread, match_films(unread, labels), strict=True) if match.named}
    days = {(film.tags.patient, film.tags.date) for film in named if film.tags.patient}
    finder = finder_of(Bundle(), choose_device())

    def read(film: StudyFilm) -> FilmResult:
        """Look for knees on named films and their retakes. Any other may be the same image under another id."""
        is_wanted = film in named or (film.tags.patient, film.tags.date) in days
        return finder.find(film.record.file) if is_wanted else finder.read(film.record.file)

    with writer:
        found = []
        crops: dict[tuple[Path, int], Path] = {}
        for film, result in zip(
            unread, tqdm(in_order(read, unread), "Finding knees", len(unread), disable=None), strict=True
        ):
            found.append(replace(film, record=result.record()))
            saved = ((index, it.pixels) for index, it in enumerate(result.findings) if it.pixels is not None)
            crops |= {(film.path, index): writer.save(pixels) for index, pixels in saved}
        study = assemble(found, labels)
        left_out = [(row.where, "no grade") for row in labels.rows if not row.verdicts]
        left_out += [(row.where, why) for row, why in study.unmatched.items()]
        knees = _labelled(study, left_out, lambda knee: crops.get((knee.film.path, knee.index or 0)))
        if not knees:
            raise UserError("no knee could be matched: " + "; ".join(map(": ".join, left_out[:1] + left_out[-1:])))
        return writer.finish(knees, left_out)


def prepare_readings(films: Path, results: Path, output: Path) -> LeftOut:
    """The same for the knees that readers graded in ``siamgap review``. A film is found by its content."""
    writer, folder = _writer_for(films, output), ResultsFolder(results)
    study = open_study(folder)
    paths = dict(_find(films, folder, [_to_cut(it) for it in knee_visits(study) if it.reader_grade is not None]))
    finder = finder_of(Bundle(), choose_device())

    def cut(knee: StudyKnee) -> torch.Tensor | None:
        return _pixels(finder.find(paths[knee], folder.request.locate), knee)

    with writer:
        cuts = zip(paths, tqdm(in_order(cut, paths), "Finding knees", len(paths), disable=None), strict=True)
        crops = {knee: writer.save(pixels) for knee, pixels in cuts if pixels is not None}
        left_out: LeftOut = []
        if not (knees := _labelled(study, left_out, crops.get, only_read=True)):
            raise UserError(f"no knee in {films} has a reader's grade in {results}; grade some with siamgap review")
        if doubtful := sum(it.record.side_source == SideSource.IN_DOUBT for it in crops):
            logger.warning("Knees that have no side in labels.csv, because it is in doubt: %d.", doubtful)
        sources = {crops[knee]: str(paths[knee]) for knee in crops}
        return writer.finish([replace(it, source=sources[it.path]) for it in knees], left_out)


def _writer_for(films: Path, output: Path) -> DatasetWriter:
    if not films.is_dir():
        raise UserError(f"{films} is not a folder")
    return DatasetWriter(output)


def _labelled(
    study: Study, left_out: LeftOut, crop_of: Callable[[StudyKnee], Path | None], only_read: bool = False
) -> list[LabelledCrop]:
    """The knees that have a grade and a crop. The others, or those that were read, are added to ``left_out``."""
    reasons = {knee: EXCLUSIONS[knee.exclusion].lower() for knee in study.knees if knee.exclusion}
    knees = []
    for visit in knee_visits(study):
        film = (knee := _to_cut(visit)).film
        reasons |= {it: f"a retake; {film.record.file} counts" for it in visit.films if it is not knee}
        if visit.reader_grade is not None and (crop := crop_of(knee)):
            split = max(it.split for it in visit.films)
            origin = knee.side, film.record.file, film.date, visit.label
            knees.append(LabelledCrop(crop, visit.reader_grade, film.patient, split, *origin))
        else:
            reasons[knee] = _why_not(visit)
    left_out += [
        (it.film.record.file, reasons[it]) for it in study.knees if it in reasons and (it.verdicts or not only_read)
    ]
    return knees


def _to_cut(visit: KneeVisit) -> StudyKnee:
    """The knee on the film that got the grade, if it can be cut out there; or else on the film that counts."""
    graded = (it for it in visit.films if visit.verdict in it.verdicts.values())
    return next((it for it in graded if it.is_drawn or (it.record.box and not it.record.reason)), visit.knee)


def _why_not(visit: KneeVisit) -> str:
    record = visit.knee.record
    if visit.verdict == UNRESOLVED:
        return "its readers disagree; add the grade of an adjudicator, as the reader 'consensus'"
    if visit.is_rejected:
        return f"the readers call the knee {visit.verdict}"
    if not visit.verdict:
        return record.reason or f"no graded row fits {f'the {record.side} knee' if record.side else 'this film'}"
    if visit.knee.readings:
        return (
            "no file in the folder has the content that was read"
            if record.box
            else "the knee has no box; draw one in siamgap review"
        )
    return record.reason


def _find(films: Path, results: ResultsFolder, knees: list[StudyKnee]) -> Iterator[tuple[StudyKnee, Path]]:
    """Each knee's film below a folder, if it is there."""
    moved: dict[str, Path] = {}
    for knee in knees:
        path = results.find_film(knee.film.record)
        if not (path and path.resolve().is_relative_to(films.resolve())):
            moved = moved or {content_of(it).digest: it for it in walk(films) if is_image(it)}
            path = moved.get(knee.film.record.digest or "unknown")
        if path:
            yield knee, path


def _pixels(result: FilmResult, knee: StudyKnee) -> torch.Tensor | None:
    """The finder's own pixels where it finds the knee that was read, and else the box that the reader saw."""
    if (box := knee.record.box) is None or result.film is None:
        return None
    if knee.is_drawn:  # a drawn box knows only the tags' turns
        return cut_box(read_named(result.path).pixels, box, CROP_SIZE)
    same = (
        it.pixels for it in result.findings if it.pixels is not None and it.box and it.box.overlap(box) > _SAME_KNEE
    )
    return next(same, cut_box(result.film.pixels, box, CROP_SIZE))
