"""Boxes that readers draw around knees which the locator missed."""

import itertools
import threading
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from monai_siamgap.app.cases import Case
from monai_siamgap.app.film_cache import OpenFilm
from monai_siamgap.bundles.bundle import Bundle
from monai_siamgap.errors import UserError
from monai_siamgap.inference.finder import MIN_KNEE_PIXELS
from monai_siamgap.inference.finding import FilmResult, Finding
from monai_siamgap.inference.grader import Grader
from monai_siamgap.labels.readings import ReaderGrade
from monai_siamgap.records.boxes import Box
from monai_siamgap.results.format_1 import has_old_model_name
from monai_siamgap.transforms import CROP_SIZE

_SAME_KNEE = 0.4  # the overlap from which two boxes are of one knee


class BoxGrader:
    """Grades drawn boxes. The network is loaded when the first is drawn.

    Args:
        bundle: its folder; by default the installed one.
        request: the first line of the results' journal.
    """

    def __init__(self, bundle: Path | None, request: dict[str, Any]) -> None:
        self._bundle, self._request, self._lock = Bundle(bundle), request, threading.Lock()

    @cached_property
    def _grader(self) -> Grader:
        return Grader(self._bundle, locate=False)

    def __call__(self, source: Case, opened: OpenFilm, box: Box) -> Case:
        """A new case, for a box on the film of a refused one."""
        box = Box(*map(round, box.within(Box.whole(opened.film.pixels))))
        if min(box.width, box.height * opened.film.aspect) < MIN_KNEE_PIXELS / 2:
            raise UserError("That box is too small; drag one around the whole joint.")
        if box.of(opened.film.pixels).min() == box.of(opened.film.pixels).max():
            raise UserError("That box is blank; drag one around the whole joint.")
        probabilities, remark = {}, ""
        if box.width < MIN_KNEE_PIXELS:
            remark = f"The model grades no box under {MIN_KNEE_PIXELS} px wide, but you can."
        else:
            probabilities = self._grade(box.cut(opened.film.pixels, CROP_SIZE))
        case = drawn_case(source, box, probabilities)
        case.box_cell = " ".join(str(round(edge)) for edge in opened.to_tags(box))
        if self._made_the_results():
            case.probabilities_cell = " ".join(f"{p:.6g}" for p in probabilities.values())
        elif probabilities:
            remark = (
                f"This answer is by model {self._bundle.version}, which did not make these results, so only your "
                f"grade is kept. To keep both, give the bundle of model {self._request['model']} with --bundle."
            )
        case.row |= {"remark": remark} | _side_at(source, box)
        return case

    def _grade(self, pixels: torch.Tensor) -> dict[int, float]:
        finding = Finding("", pixels=pixels)
        with self._lock:
            self._grader.grade([finding])
        if finding.refusal:
            raise finding.refusal
        return finding.probabilities

    def _made_the_results(self) -> bool:
        if has_old_model_name(self._request):
            return self._request["weights"] == self._bundle.weights_hash
        return self._request["model"] == self._bundle.version


def drawn_case(source: Case, box: Box, probabilities: dict[int, float]) -> Case:
    """The case of a box on the film of another. It has no name in ``readings.csv`` yet."""
    (row,) = FilmResult(Path(), None, [Finding(source.row["file"], probabilities=probabilities)]).rows()
    name = "-".join([source.row["id"], *(str(round(edge)) for edge in box)])
    row |= box._asdict() | {"id": name, "is_crop": False, "label": "", "drawn_on": source.row["id"]}
    return Case(source.entry, source.row | row | {"second_look": 0}, "")


def _side_at(source: Case, box: Box) -> dict[str, str]:
    """The side of the film's knee that a box lies on, or else of the knee that was not found."""
    boxed = [row for row in source.entry["rows"] if row["x0"] is not None]
    under = [row for row in boxed if Box(*(row[edge] for edge in Box._fields)).overlap(box) > _SAME_KNEE]
    row = under[0] if under else {} if source.box else source.row
    return {name: row.get(name, "") for name in ("side", "side_source")}


def box_in(cell: str) -> Box:
    """The box in a cell of ``readings.csv``."""
    return Box(*map(float, cell.split()))


def name_for(case: Case, readings: Iterable[ReaderGrade]) -> str:
    """``drawn-N``: that of any reader's box around the same knee, so that readers can be compared, or a new one."""
    drawn = {it.knee: box_in(it.box) for it in readings if it.film == case.film and it.box}
    same = (name for name, box in drawn.items() if box.overlap(box_in(case.box_cell)) > _SAME_KNEE)
    unused = (name for number in itertools.count() if (name := f"drawn-{number}") not in drawn)
    return next(itertools.chain(same, unused))
