"""What the folders on the command line of ``siamgap open`` stand for."""

import os
from pathlib import Path
from typing import NamedTuple

from monai_siamgap.errors import UserError
from monai_siamgap.files import walk
from monai_siamgap.results import ResultsFolder
from monai_siamgap.results.identity import key_of
from monai_siamgap.results.layout import DROPPED, STUDY


class Folders(NamedTuple):
    """Where the ``results`` are, and the ``films`` that are graded into them, if any are."""

    results: Path
    films: Path | None = None

    @property
    def takes_drops(self) -> bool:
        return self.films == self.results / DROPPED

    def need_grading(self) -> bool:
        """Whether ``predict`` may have work to do. The user's own films can have changed; dropped ones never do."""
        if not (self.films and self.films.is_dir()):
            return False
        if not self.takes_drops:
            return True
        cohort = ResultsFolder(self.results).cohort() if ResultsFolder.is_at(self.results) else []
        return not set(cohort).issuperset(map(key_of, walk(self.films)))


def choose_folders(folder: Path | None, output: Path | None) -> Folders:
    """From a folder of films or of results, or none; and ``--output``.

    Raises:
        UserError: if the results would overwrite or mix with other files.
    """
    folder, output = folder and folder.expanduser(), output and output.expanduser()
    if not folder:
        folders = _for_drops(output or Path("siamgap-results"))
        if ResultsFolder.is_at(folders.results) and not _is_of_drops(folders):
            raise UserError(f"{folders.results} holds results of other films; give it as FOLDER, or choose --output")
    elif not folder.is_dir():
        raise UserError(f"{folder} is not a folder; give a folder of films or of results, or none to drop files")
    elif ResultsFolder.is_at(folder) or _is_of_drops(_for_drops(folder)):
        if output:
            raise UserError(f"{folder} holds results, which open as they are; leave --output out")
        return own if _is_of_drops(own := _for_drops(folder)) else Folders(folder)
    else:
        folders = Folders(output or Path(f"{folder.resolve().name}-results"), folder)
    ResultsFolder.require_room(folders.results, [key_of(folders.films or "")])
    return folders


def require_writable(results: Path) -> None:
    """Refuse results that could take no reading, or could not be started."""
    nearest = next(it for it in (results, *results.absolute().parents) if it.exists())
    if not os.access(nearest, os.W_OK):
        raise UserError(f"nothing can be written to {nearest}; ask for permission, or work on a copy elsewhere")


def _for_drops(results: Path) -> Folders:
    """Spelled so that the films have the same keys from any working directory, and short names from above them."""
    results = results.resolve()
    results = results.relative_to(Path.cwd()) if results.is_relative_to(Path.cwd()) else results
    return Folders(results, results / DROPPED)


def _is_of_drops(folders: Folders) -> bool:
    results = folders.results
    if ResultsFolder.is_at(results):
        request = ResultsFolder(results).request
        return request.inputs == (key_of(results / DROPPED),) and not request.served
    return (results / STUDY).is_dir() and (results / DROPPED).is_dir()  # it was stopped before the first grade
