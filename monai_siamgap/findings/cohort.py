"""Grading a cohort: files and folders in, a table and a report out."""

import json
import logging
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from monai_siamgap.devices import keep_freed_memory
from monai_siamgap.errors import UserError
from monai_siamgap.files import walk, write_json
from monai_siamgap.findings.grader import File, Grader
from monai_siamgap.findings.report import PICTURES, save_pictures, write_report
from monai_siamgap.findings.results import JOURNAL, Results, key_of, read_journal, stamp_of

logger = logging.getLogger(__name__)

_FINISHED = ".finished"  # holds the keys of the whole cohort's files, in order


class Summary(NamedTuple):
    """How many rows were graded and refused, and where the table and the report are."""

    graded: int
    refused: int
    table: Path
    report: Path | None


def predict(
    inputs: File | Sequence[File],
    output: File,
    bundle: File | Grader | None = None,
    *,
    report: bool = True,
    dicom: bool = False,
    shard: tuple[int, int] = (1, 1),
) -> Summary:
    """Grade every knee in some files and folders. Called again, it goes on with the files that have no row yet.

    For speed, it has glibc keep freed memory, for the rest of the process.

    Args:
        inputs: files, and folders to search at any depth.
        output: a new or empty folder, or that of an earlier call with the same arguments.
        bundle: a bundle's folder, or a :class:`Grader`. By default, the installed bundle.
        report: write ``report.html``.
        dicom: write a Structured Report and a Secondary Capture for each DICOM film that has a graded knee.
        shard: ``(K, N)`` takes every Nth file from the Kth on; :func:`merge` joins the N results.

    Raises:
        UserError: if nothing can be graded at all. A bad file only gets a row that says so.
    """
    given = [os.fspath(it) for it in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if not 1 <= shard[0] <= shard[1]:
        raise UserError(f"a shard is K/N with K from 1 to N, not {shard[0]}/{shard[1]}")
    folder = Path(output).expanduser()
    files = find_files(given, folder)
    if dicom:
        from monai_siamgap.findings.dicom import write_dicom_results
    grader = bundle if isinstance(bundle, Grader) else Grader(bundle)
    keep_freed_memory()

    request = {"inputs": sorted(map(key_of, given)), "model": grader.bundle.version, "grades": grader.bundle.grades}
    options = {"report": report, "dicom": dicom, "locate": grader.locate, "shard": list(shard)}
    with Results(folder, request | options) as results:
        mine = files[shard[0] - 1 :: shard[1]]
        waiting = _unfinished(mine, results)
        readings = grader.read(waiting, explain=report or dicom)
        for reading in tqdm(
            readings, "Grading", len(mine), initial=len(mine) - len(waiting), unit="file", disable=None
        ):
            key = key_of(reading.path)
            entry = {"key": key, "stamp": stamp_of(reading.path), "rows": reading.rows()}
            if report:
                entry |= save_pictures(reading, folder, key)
            if dicom:
                write_dicom_results(reading, grader.bundle.version, folder / "dicom", key)
            results.add(entry)
        return _finish(results, list(map(key_of, files)))


@dataclass
class CohortEvaluator:
    """:func:`predict` as the ``evaluator`` of ``inference.yaml``."""

    inputs: Sequence[File | None]
    output: File
    grader: Grader
    report: bool
    dicom: bool

    def run(self) -> Summary:
        given = [it for it in self.inputs if it is not None]
        if not given:
            raise UserError("give the folder of radiographs with --dataset_dir")
        return predict(given, self.output, self.grader, report=self.report, dicom=self.dicom)


def merge(shards: Sequence[File], output: File) -> Summary:
    """Join the output folders of all of a cohort's shards into one table and report.

    Raises:
        UserError: if a shard is missing, unfinished or of another cohort.
    """
    folders = [Path(shard) for shard in shards]
    for folder in folders:
        if not (folder / _FINISHED).is_file():
            raise UserError(f"{folder} holds no finished shard; run its command to the end")
    folders.sort(key=lambda folder: next(read_journal(folder))["shard"])
    requests = [next(read_journal(folder)) for folder in folders]
    found = [request.pop("shard") for request in requests]
    if found != [[number, len(folders)] for number in range(1, len(folders) + 1)]:
        raise UserError(f"give each of the N shards once, not {', '.join(f'{k}/{n}' for k, n in found)}")
    if any(request != requests[0] for request in requests):
        raise UserError("the shards differ in their inputs, model or options")
    cohort, *others = (json.loads((folder / _FINISHED).read_bytes()) for folder in folders)
    if any(other != cohort for other in others):
        raise UserError("the input's files changed between the shards; run each shard's command again to catch up")
    entries = [{entry["key"]: entry for entry in list(read_journal(folder))[1:]} for folder in folders]
    with Results(Path(output), requests[0] | {"shard": [1, 1]}) as results:
        for source in (folder / name for folder in folders for name in (PICTURES, "dicom")):
            if source.is_dir():
                shutil.copytree(source, results.folder / source.name, dirs_exist_ok=True)
        done = {entry["key"] for entry in results.entries()}
        for key, own in zip(cohort, cycle(entries)):
            if key not in done:
                results.add(own[key])
        return _finish(results, cohort)


def find_files(inputs: Iterable[str], output: Path) -> list[str]:
    """Each file once, as given or as found below a given folder. Folders of results are not searched."""

    def is_results(folder: Path) -> bool:
        return (folder / JOURNAL).is_file() or folder.resolve() == output.resolve()

    def below(name: str) -> Iterator[str]:
        if not os.path.lexists(name):
            raise UserError(f"{name} does not exist")
        return map(str, walk(Path(name), skip=is_results)) if Path(name).is_dir() else iter([name])

    files: dict[str, str] = {}
    for file in (file for name in inputs for file in below(name)):
        files.setdefault(os.path.abspath(file), file)  # noqa: PTH100 (links keep their own names)
    if not files:
        raise UserError("the input has no files, apart from hidden ones and folders of results")
    return list(files.values())


def _unfinished(files: list[str], results: Results) -> list[str]:
    """The files without a row, and the refused ones that have been mended."""
    (results.folder / _FINISHED).unlink(missing_ok=True)
    graded = {entry["key"] for entry in results.entries() if any(row["status"] == "graded" for row in entry["rows"])}
    stamps = {entry["key"]: entry["stamp"] for entry in results.entries()}
    changed = {key_of(file): file for file in files if stamps.get(key_of(file)) not in (None, stamp_of(file))}
    for key, file in changed.items():
        if key in graded:
            raise UserError(f"{file} has changed since it was graded in {results.table}; choose another output folder")
    if changed:
        results.forget(changed)
    return [file for file in files if key_of(file) not in stamps or key_of(file) in changed]


def _finish(results: Results, cohort: list[str]) -> Summary:
    counts = Counter(row["status"] for entry in results.entries() for row in entry["rows"])
    report = write_report(results) if results.request["report"] else None
    write_json(results.folder / _FINISHED, cohort)
    logger.info(
        "Knees graded: %d. Knees or files refused: %d. For research use only.", counts["graded"], counts["refused"]
    )
    logger.info("Table:  %s", results.table)
    if report:
        logger.info("Report: %s", report)
    if results.request["dicom"]:
        written = len(list(results.folder.glob("dicom/*.dcm")))
        logger.info("DICOM:  %d files in %s", written, results.folder / "dicom")
    return Summary(counts["graded"], counts["refused"], results.table, report)
