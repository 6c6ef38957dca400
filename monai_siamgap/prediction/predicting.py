"""Grading a cohort: files and folders in, a table and a report out."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from tqdm import tqdm

from monai_siamgap.compute.devices import keep_freed_memory
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.errors import UserError
from monai_siamgap.inference.finder import File
from monai_siamgap.inference.finding import FilmResult
from monai_siamgap.inference.grader import Grader, in_batches
from monai_siamgap.outputs.features import save_features
from monai_siamgap.outputs.outlines import outline_note
from monai_siamgap.outputs.report import save_pictures
from monai_siamgap.prediction.inputs import find_files, warn_of_films_in
from monai_siamgap.prediction.not_images import not_images
from monai_siamgap.prediction.shards import Shards
from monai_siamgap.prediction.summary import Summary, finish, finished_cohort
from monai_siamgap.radiographs.film_tags import film_tags, journal_note
from monai_siamgap.results.changes import still_valid
from monai_siamgap.results.identity import Content, content_of, key_of
from monai_siamgap.results.journal import Entry, Results
from monai_siamgap.results.layout import DICOM, FINISHED


def predict(
    inputs: File | Sequence[File],
    output: File,
    bundle: File | Grader | None = None,
    *,
    report: bool = True,
    dicom: bool = False,
    features: bool = False,
    shard: tuple[int, int] = (1, 1),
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

    Raises:
        UserError: if nothing can be graded at all. A bad file only gets a row that says so.
        OSError: if the output cannot be written, as on a full disk. The same call continues from there.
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

    request = request_of(given, grader, report=report, dicom=dicom, features=features, shard=shard)
    with Results(Path(output).expanduser(), request) as results:
        warn_of_films_in(results.folder, files.values())
        done = _follow(files, passed_over, results)
        mine = list(files.items())[shard[0] - 1 :: shard[1]]
        images = {key: file for key, file in mine if file not in passed_over}
        waiting = [file for key, file in images.items() if key not in done]
        # No worker may write once the folder is unlocked.
        with closing(in_order(partial(_grade, grader, results), in_batches(waiting))) as batches:
            entries, finished = chain.from_iterable(batches), len(images) - len(waiting)
            for entry in tqdm(entries, "Grading", len(images), initial=finished, unit="file", disable=None):
                results.add(entry)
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
    with Results(Path(output), parts.request) as results:
        (results.folder / FINISHED).unlink(missing_ok=True)
        parts.copy_into(results)
        return finish(results, parts.cohort, parts.not_images)


def request_of(
    inputs: Sequence[str], grader: Grader, *, report: bool, dicom: bool, features: bool, shard: tuple[int, int] = (1, 1)
) -> dict[str, Any]:
    """What decides a folder's results, for the first line of its journal. The arguments are :func:`predict`'s."""
    model = {"model": grader.pipeline.version, "weights": grader.bundle.weights_hash, "grades": grader.bundle.grades}
    options = {"report": report, "dicom": dicom, "features": features, "locate": grader.locate, "shard": list(shard)}
    if "site_calibration" in grader.bundle.metadata.get("validation", {}):
        options["calibrated"] = True
    return {"inputs": sorted(map(key_of, inputs))} | model | options


def _follow(files: dict[str, str], passed_over: set[str], results: Results) -> set[str]:
    """Take out the entries that no longer hold, and give the keys of the others."""
    entries, seen = list(results.entries()), set(finished_cohort(results.folder))
    (results.folder / FINISHED).unlink(missing_ok=True)
    valid = [entry for entry in still_valid(entries, files, seen) if files.get(entry["key"]) not in passed_over]
    if valid != entries:
        results.keep_only(valid)
    return {entry["key"] for entry in valid}


def _grade(grader: Grader, results: Results, files: list[File]) -> list[Entry]:
    """Files are hashed just before they are read: if one changes in between, the next run grades it again."""
    contents = list(map(content_of, files))
    readings = grader.read(files, explain=results.request["report"] or results.request["dicom"])
    return [record(it, key_of(it.path), content, results) for it, content in zip(readings, contents, strict=True)]


def record(reading: FilmResult, key: str, content: Content, results: Results) -> Entry:
    """Write a file's pictures and DICOM results under its ``key``, and give its entry."""
    unwritten = []
    entry = {"key": key, **content._asdict(), "rows": reading.rows()}
    entry |= journal_note(film_tags(reading.path), results.request["inputs"])
    entry |= outline_note(reading)
    if not reading.path.is_absolute():
        entry["base"] = str(Path.cwd())
    if reading.film and reading.film.turns:
        entry["turns"] = reading.film.turns
    if results.request["report"]:
        try:
            entry |= save_pictures(reading, results.folder, key)
        except OSError:
            raise
        except Exception as error:  # one film must not end the run; the error's text could name the patient
            unwritten.append(f"no pictures, since they could not be drawn ({type(error).__name__})")
    if results.request["features"]:
        save_features(reading, results.folder, key)
    if results.request["dicom"]:
        from monai_siamgap.outputs.dicom.writing import write_dicom_results

        unwritten += write_dicom_results(reading, results.request["model"], results.folder / DICOM, key)
    return entry | ({"unwritten": unwritten} if unwritten else {})
