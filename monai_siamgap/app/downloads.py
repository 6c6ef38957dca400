"""The archives that the page offers."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO
from zipfile import ZipFile

from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.layout import NOT_IMAGES, PICTURES


def zip_figures(summary: Path, archive: IO[bytes]) -> None:
    """The summary's page and its figures."""
    _zip(archive, summary, [*summary.glob("*.svg"), summary / "summary.html"])


def zip_report(results: ResultsFolder, archive: IO[bytes]) -> None:
    """The report and its pictures. They are made from a copy, in which an old release's pictures get blurred too."""
    from monai_siamgap.outputs.report import write_report

    films, not_images = results.stored_films(), results.not_images()
    with (
        TemporaryDirectory(prefix=".", dir=results.path) as folder,
        ResultsFolder.writing(Path(folder), results.request) as copy,
    ):
        copy.add_from((results, film) for film in films)
        copy.mark_finished([], not_images)
        report = write_report(copy, copy.stored_films(), len(not_images), has_table=False)
        _zip(archive, copy.path, [report, *copy.path.glob(NOT_IMAGES), *copy.path.glob(f"{PICTURES}/*")])


def _zip(archive: IO[bytes], folder: Path, files: Iterable[Path]) -> None:
    with ZipFile(archive, "w") as zipped:
        for file in sorted(files):
            zipped.write(file, file.relative_to(folder))
