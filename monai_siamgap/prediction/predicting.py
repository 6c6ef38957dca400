"""Grading a cohort: files and folders in, a table and a report out."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from monai_siamgap.anatomy.finder import File
from monai_siamgap.compute.devices import keep_freed_memory
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.errors import UserError, is_machine_fault
from monai_siamgap.inference.grader import Grader, in_batches
from monai_siamgap.prediction.inputs import find_files, warn_of_films_in
from monai_siamgap.prediction.not_images import not_images
from monai_siamgap.prediction.recording import request_of, write_attachments
from monai_siamgap.prediction.shards import Shards
from monai_siamgap.prediction.summary import Summary, finish
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.identity import content_of, key_of

logger = logging.getLogger(__name__)
Outcomes = list[FilmRecord | Exception]
Progress = Callable[[int, int], object]


def predict(
    inputs: File | Sequence[File],
    output: File,
    bundle: File | Grader | None = None,
    *,
    report: bool = True,
    dicom: bool = False,
    features: bool = False,
    shard: tuple[int, int] = (1, 1),
    progress: Progress = lambda done, total: None,
) -> Summary:
    """Grade every knee in some files and folders. Called again, it grades those that are new, changed or renamed.

    For speed, it has glibc keep freed memory, for the rest of the process.

    Args:
        inputs: files, and folders to search at any depth.
        output: a new or empty folder, or that of an earlier call with the same arguments.
        bundle: a bundle's folder, or a :class:`Grader`. By default, the installed bundle.
        report: write ``report.html``.
        dicom: write a Structured Report and a Secondary Capture for each DICOM film that has a graded knee.
        features: write ``features.npy``, with what the network's head reads of each graded knee.
        shard: ``(K, N)`` takes every Nth file from the Kth on; :func:`merge` joins the N results.
        progress: is told how many files are done, and of how many, before the first file and after each.

    Raises:
        UserError: if nothing can be graded at all. A bad file only gets a row that says so.
        OSError: if the output cannot be written, as on a full disk. The same call continues from there.
        Exception: the first fault, such as a disk's error, that kept a file from being graded. The other files are
            graded first, and the same call tries it again.
    """
    given = [os.fspath(it) for it in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if not 1 <= shard[0] <= shard[1]:
        raise UserError(f"a shard is K/N with K from 1 to N, not {shard[0]}/{shard[1]}")
    files = {key_of(file): file for file in find_files(given)}
    passed_over = not_images(list(files.values()))
    if len(passed_over) == len(files):
        raise UserError("the input has no images, only programs, settings and text")
    if dicom:
        import monai_siamgap.outputs.dicom.writing  # noqa: F401 (says now if highdicom is missing)
    grader = bundle if isinstance(bundle, Grader) else Grader(bundle)
    keep_freed_memory()

    request = request_of(given, grader, report=report, dicom=dicom, features=features, shard=(shard[0], shard[1]))
    with ResultsFolder.writing(Path(output).expanduser(), request) as results:
        warn_of_films_in(results.path, files.values())
        kept, dropped = results.follow(files, passed_over)
        done, earlier = {film.key for film in kept}, {film.image: film for film in dropped if film.image}
        mine = list(files.items())[shard[0] - 1 :: shard[1]]
        images = {key: file for key, file in mine if file not in passed_over}
        waiting = [file for key, file in images.items() if key not in done]
        _grade_all(partial(_grade, grader, results, earlier), results, waiting, len(images), progress)
        return finish(results, list(files), [file for _, file in mine if file in passed_over])


@dataclass
class PredictEvaluator:
    """:func:`predict` as the ``evaluator`` of ``inference.yaml``."""

    inputs: Sequence[File | None]
    output: File
    grader: Grader
    report: bool
    dicom: bool
    features: bool

    def run(self) -> Summary:
        given = [it for it in self.inputs if it is not None]
        if not given:
            raise UserError("give the folder of radiographs with --dataset_dir")
        return predict(given, self.output, self.grader, report=self.report, dicom=self.dicom, features=self.features)


def merge(shards: Sequence[File], output: File) -> Summary:
    """Join the output folders of all of a cohort's shards into one table and report.

    Raises:
        UserError: if a shard is missing, unfinished or of another cohort.
    """
    parts = Shards([Path(shard) for shard in shards])
    with ResultsFolder.writing(Path(output), parts.request) as results:
        results.mark_unfinished()
        parts.copy_into(results)
        return finish(results, parts.cohort, parts.not_images)


def _grade_all(
    grade: Callable[[list[File]], Outcomes], results: ResultsFolder, waiting: list[str], total: int, progress: Progress
) -> None:
    """A file that meets a fault gets no row, so the next run tries it again. The other files go on."""
    faults: list[Exception] = []
    progress(done := total - len(waiting), total)
    # No worker may write once the folder is unlocked.
    with closing(in_order(grade, in_batches(waiting))) as batches:
        outcomes = chain.from_iterable(batches)
        for outcome in tqdm(outcomes, "Grading", total, initial=done, unit="file", disable=None):
            if isinstance(outcome, FilmRecord):
                results.add(outcome)
            else:
                faults = faults or [outcome]  # each would hold its film's pixels
            progress(done := done + 1, total)
    if faults:
        logger.error("These results are unfinished. Mend the fault, and the same command tries those files again.")
        raise faults[0]


def _grade(grader: Grader, results: ResultsFolder, earlier: Mapping[str, FilmRecord], files: list[File]) -> Outcomes:
    """A file takes the place of the ``earlier`` record of its image, as when its tags were corrected.

    Files are hashed just before they are read: if one changes in between, the next run grades it again.
    """
    contents = list(map(content_of, files))
    try:
        graded = list(grader.read(files, explain=results.request.report or results.request.dicom))
    except UserError:  # the bundle's, which every file would meet
        raise
    except Exception as error:
        if len(files) > 1:  # only the file that meets the fault should wait
            return [outcome for file in files for outcome in _grade(grader, results, earlier, [file])]
        cause = f": {error}" if is_machine_fault(error) else ""  # any other text could name the patient
        logger.error("%s has no row yet, since work on it failed with %s%s", files[0], type(error).__name__, cause)
        return [error]
    return [
        write_attachments(it, key_of(it.path), content, results, earlier.get(it.image))
        for it, content in zip(graded, contents, strict=True)
    ]
