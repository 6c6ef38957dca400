"""``siamgap prepare`` with the readings of ``siamgap review`` as its labels."""

import hashlib
import logging
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from monai_siamgap.bundles.bundle import Bundle
from monai_siamgap.compute.devices import choose_device
from monai_siamgap.datasets.preparation import write_tables
from monai_siamgap.datasets.splits import split_knees
from monai_siamgap.errors import UserError
from monai_siamgap.files import require_empty, walk
from monai_siamgap.inference.finder import KneeFinder
from monai_siamgap.inference.finding import FilmResult, Finding
from monai_siamgap.labels.layouts import LabelledCrop
from monai_siamgap.labels.readers import verdict_that_counts
from monai_siamgap.radiographs.reading import is_image, read_named
from monai_siamgap.records.ids import patient_of
from monai_siamgap.results.identity import content_of
from monai_siamgap.study.films import digest_of, film_of
from monai_siamgap.study.loading import open_study
from monai_siamgap.study.observations import Observation
from monai_siamgap.study.origins import OWN_PATIENT
from monai_siamgap.study.sides import IN_DOUBT
from monai_siamgap.transforms import CROP_SIZE

logger = logging.getLogger(__name__)

_SAME_KNEE = 0.8


def prepare_readings(films: Path, results: Path, output: Path) -> list[tuple[str, str]]:
    """Write a dataset of the knees that readers graded, as ``prepare`` does for a table, and give what was left out."""
    require_empty(output)
    if not films.is_dir():
        raise UserError(f"{films} is not a folder")
    study = open_study(results)
    by_path, left_out = _find(films, results, [it for it in study.observations if it.verdicts])
    finder = KneeFinder(Bundle(), choose_device(), study.request["locate"])
    readings = finder.read(by_path)
    origins: dict[Path, tuple[str, ...]] = {}
    by_image = defaultdict(list)
    (output / "crops").mkdir(parents=True)
    try:
        for reading in tqdm(readings, "Finding knees", len(by_path), disable=None):
            if reading.film is None:
                left_out.append((str(reading.path), reading.findings[0].reason))
            for it, picture in _crops(reading, by_path[reading.path]):
                picture.save(path := output / "crops" / f"{len(origins) + 1:06d}.png")
                patient = patient_of(reading.path) if it.film.patient_source == OWN_PATIENT else it.film.patient
                origins[path] = (it.side, str(reading.path), it.film.date, it.film.visit_in_path)
                knee = LabelledCrop(path, int(verdict_that_counts(it.verdicts)), patient)
                by_image[hashlib.sha256(path.read_bytes()).digest()].append(knee)
        if not origins:
            raise UserError(f"no knee in {films} has a reader's grade in {results}; grade some with siamgap review")
        copies = list(by_image.values())
        knees = sorted(split_knees([it for same in copies for it in same], together=copies), key=lambda it: it.path)
    except BaseException:
        shutil.rmtree(output / "crops", ignore_errors=True)
        raise
    if doubtful := sum(it.side_source == IN_DOUBT for read in by_path.values() for it in read):
        logger.warning("Knees that have no side in labels.csv, because it is in doubt: %d.", doubtful)
    write_tables(output, knees, origins, left_out)
    return left_out


def _find(
    films: Path, results: Path, read: list[Observation]
) -> tuple[dict[Path, list[Observation]], list[tuple[str, str]]]:
    """The graded knees by their film below a folder, which is known by its content; and the other read knees."""
    by_path, left_out = defaultdict(list), []
    moved: dict[str, Path] = {}
    for knee in read:
        entry, verdict = knee.film.entry, verdict_that_counts(knee.verdicts)
        path = film_of(entry, results)
        if not (path and path.resolve().is_relative_to(films.resolve())):
            moved = moved or {content_of(it).digest: it for it in walk(films) if is_image(it)}
            path = moved.get(digest_of(entry, results) or "unknown")
        if not verdict.isdigit():
            left_out.append((entry["rows"][0]["file"], f"the readers call the knee {verdict}"))
        elif not knee.box:
            left_out.append((entry["rows"][0]["file"], "the knee has no box; draw one in siamgap review"))
        elif not path:
            left_out.append((entry["rows"][0]["file"], f"no file in {films} has the content that was read"))
        else:
            by_path[path].append(knee)
    return by_path, left_out


def _crops(reading: FilmResult, knees: list[Observation]) -> Iterator[tuple[Observation, Image.Image]]:
    """The finder's own crop where it finds the knee that was read, and else the box that the reader saw."""
    for knee in knees:
        if (film := reading.film) is None or (box := knee.box) is None:
            continue
        found = (it for it in reading.findings if it.box and it.pixels is not None and not knee.is_drawn)
        same = next((it for it in found if it.box and it.box.within(film.frame).overlap(box) > _SAME_KNEE), None)
        pixels = (read_named(reading.path) if knee.is_drawn else film).pixels  # a drawn box knows only the tags' turns
        crop = (same or Finding("", pixels=box.cut(pixels, CROP_SIZE))).crop
        assert crop is not None
        yield knee, Image.fromarray(crop[0].numpy())
