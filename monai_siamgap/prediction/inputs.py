"""Which files a run is about."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from monai_siamgap.errors import UserError
from monai_siamgap.files import walk
from monai_siamgap.prediction.not_images import not_images
from monai_siamgap.results.layout import STUDY, results_folder_of

logger = logging.getLogger(__name__)


def find_files(inputs: Iterable[str]) -> list[str]:
    """Each file once, as given or as found below a given folder. Of a results folder, only what others put there."""
    files: dict[str, str] = {}
    for name in inputs:
        if not os.path.lexists(name):
            raise UserError(f"{name} does not exist")
        for file in _below(Path(name)) if Path(name).is_dir() else [name]:
            files.setdefault(os.path.abspath(file), file)  # noqa: PTH100 (links keep their own names)
    if not files:
        raise UserError("the input has no files, apart from hidden ones and earlier results")
    return list(files.values())


def warn_of_films_in(output: Path, files: Iterable[str]) -> None:
    """Say so if the output folder holds what may be films, and they are not among the input's files."""
    if others := list(_below(output)):
        films = set(map(os.path.realpath, set(others) - not_images(others))) - set(map(os.path.realpath, files))
        if films:
            logger.warning(
                "Not graded: %d files that were put into the output folder %s. Move films into the input folder.",
                len(films),
                output,
            )


def _below(root: Path) -> Iterator[str]:
    for path in walk(root, skip=lambda folder: folder.name == STUDY):
        results = results_folder_of(path)
        if results is None or not results.is_relative_to(root):  # results that are asked for by name get their rows
            yield str(path)
