"""``siamgap prepare`` with the readings of ``siamgap review`` as its labels."""

import logging
from collections import defaultdict
from functools import partial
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
from monai_siamgap.labels.readers import verdict_that_counts
from monai_siamgap.radiographs.reading import is_image, read_named
from monai_siamgap.records.boxes import CROP_SIZE
from monai_siamgap.records.ids import patient_of
from monai_siamgap.records.knees import SideSource
from monai_siamgap.results.identity import content_of
from monai_siamgap.study.knees import OWN_PATIENT, StudyKnee
from monai_siamgap.study.loading import Study, open_study
from monai_siamgap.transforms.pixels import cut_box

logger = logging.getLogger(__name__)

_SAME_KNEE = 0.8


def prepare_readings(films: Path, results: Path, output: Path) -> LeftOut:
    """Write a dataset of the knees that readers graded, as ``prepare`` does for a table, and give what was left out."""
    writer = DatasetWriter(output)
    if not films.is_dir():
        raise UserError(f"{films} is not a folder")
    study = open_study(results)
    by_path, left_out = _find(films, study)
    find = partial(finder_of(Bundle(), choose_device()).find, locate=study.results.request.locate)
    crops = []
    with writer:
        for result in tqdm(in_order(find, by_path), "Finding knees", len(by_path), disable=None):
            if result.film is None:
                left_out.append((result.file, result.findings[0].reason))
                continue
            for knee in by_path[result.path]:
                film, path = knee.film, writer.save(_pixels(result, knee))
                patient = patient_of(result.path) if film.patient_source == OWN_PATIENT else film.patient
                origin = knee.side, result.file, film.date, film.visit_in_path
                crops.append(LabelledCrop(path, int(verdict_that_counts(knee.verdicts)), patient, "", *origin))
        if not crops:
            raise UserError(f"no knee in {films} has a reader's grade in {results}; grade some with siamgap review")
        if doubtful := sum(it.record.side_source == SideSource.IN_DOUBT for read in by_path.values() for it in read):
            logger.warning("Knees that have no side in labels.csv, because it is in doubt: %d.", doubtful)
        return writer.finish(crops, left_out)


def _find(films: Path, study: Study) -> tuple[dict[Path, list[StudyKnee]], LeftOut]:
    """The graded knees by their film below a folder, which is known by its content; and the other read knees."""
    by_path, left_out = defaultdict(list), []
    moved: dict[str, Path] = {}
    for knee in (knee for knee in study.knees if knee.verdicts):
        film, verdict = knee.film.record, verdict_that_counts(knee.verdicts)
        path = study.results.find_film(film)
        if not (path and path.resolve().is_relative_to(films.resolve())):
            moved = moved or {content_of(it).digest: it for it in walk(films) if is_image(it)}
            path = moved.get(film.digest or "unknown")
        if not verdict.isdigit():
            left_out.append((film.file, f"the readers call the knee {verdict}"))
        elif not knee.record.box:
            left_out.append((film.file, "the knee has no box; draw one in siamgap review"))
        elif not path:
            left_out.append((film.file, f"no file in {films} has the content that was read"))
        else:
            by_path[path].append(knee)
    return by_path, left_out


def _pixels(result: FilmResult, knee: StudyKnee) -> torch.Tensor:
    """The finder's own pixels where it finds the knee that was read, and else the box that the reader saw."""
    box = knee.record.box
    assert box is not None and result.film is not None
    if knee.is_drawn:  # a drawn box knows only the tags' turns
        return cut_box(read_named(result.path).pixels, box, CROP_SIZE)
    same = (
        it.pixels for it in result.findings if it.pixels is not None and it.box and it.box.overlap(box) > _SAME_KNEE
    )
    return next(same, cut_box(result.film.pixels, box, CROP_SIZE))
