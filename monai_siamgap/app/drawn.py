"""Boxes that readers draw around knees which the locator missed."""

import itertools
import threading
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from monai_siamgap.anatomy import Finding
from monai_siamgap.anatomy.finder import MIN_KNEE_PIXELS
from monai_siamgap.app.film_cache import OpenFilm
from monai_siamgap.app.items import ReviewItem
from monai_siamgap.bundles import Bundle
from monai_siamgap.errors import UserError
from monai_siamgap.inference import Grader
from monai_siamgap.labels.readings import ReaderGrade
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.records.models import ModelInfo
from monai_siamgap.transforms import CROP_SIZE
from monai_siamgap.transforms.pixels import cut_box

_SAME_KNEE = 0.4  # the overlap from which two boxes are of one knee


class BoxGrader:
    """Grades drawn boxes. The network is loaded when the first is drawn.

    Args:
        bundle: its folder; by default the installed one.
        model: the one that graded the results.
    """

    def __init__(self, bundle: Path | None, model: ModelInfo) -> None:
        self._bundle, self._model, self._lock = Bundle(bundle), model, threading.Lock()

    @cached_property
    def _grader(self) -> Grader:
        return Grader(self._bundle, locate=False)

    def __call__(self, source: ReviewItem, opened: OpenFilm, box: Box) -> ReviewItem:
        """A new item, for a box on the film of a refused one."""
        box = box.within(Box.whole(opened.film.pixels)).rounded()
        if min(box.width, box.height * opened.film.aspect) < MIN_KNEE_PIXELS / 2:
            raise UserError("That box is too small; drag one around the whole joint.")
        if box.of(opened.film.pixels).min() == box.of(opened.film.pixels).max():
            raise UserError("That box is blank; drag one around the whole joint.")
        beneath = _knee_at(source, box)
        knee = KneeRecord(box=box, side=beneath.side, side_source=beneath.side_source)
        cell = " ".join(map(str, opened.to_tags(box).rounded()))
        if box.width < MIN_KNEE_PIXELS:
            remark = f"The model grades no box under {MIN_KNEE_PIXELS} px wide, but you can."
            return drawn_item(source, knee, box_cell=cell, remark=remark)
        with self._lock:
            (found,) = self._grader.grade([Finding(pixels=cut_box(opened.film.pixels, box, CROP_SIZE))])
        if found.reason:
            raise UserError(found.reason)
        knee = replace(found.record, box=box, side=knee.side, side_source=knee.side_source)
        model = self._grader.pipeline.model
        if model.is_same(self._model):
            kept = " ".join(map(str, knee.probabilities.values()))
            return drawn_item(source, knee, box_cell=cell, probabilities_cell=kept)
        remark = (
            f"This answer is by model {model.version}, which did not make these results, so only your "
            f"grade is kept. To keep both, give the bundle of model {self._model.version} with --bundle."
        )
        return drawn_item(source, knee, box_cell=cell, remark=remark)


def drawn_item(source: ReviewItem, knee: KneeRecord, name: str = "", **more: str) -> ReviewItem:
    """The item of a knee whose box was drawn on the film of another."""
    assert knee.box is not None
    own_id = "-".join([source.id, *map(str, knee.box.rounded())])
    return ReviewItem(own_id, source.film, knee, source.index, name, source.id, **more)


def name_for(item: ReviewItem, readings: Iterable[ReaderGrade]) -> str:
    """``drawn-N``: that of any reader's box around the same knee, so that readers can be compared, or a new one."""
    drawn = {it.knee: box for it in readings if it.film == item.film.read_as and (box := it.drawn_box)}
    own = Box(*map(float, item.box_cell.split()))
    same = (name for name, box in drawn.items() if box.overlap(own) > _SAME_KNEE)
    unused = (name for number in itertools.count() if (name := f"drawn-{number}") not in drawn)
    return next(itertools.chain(same, unused))


def _knee_at(source: ReviewItem, box: Box) -> KneeRecord:
    """The film's knee that a box lies on, or else the one that was not found."""
    beneath = (knee for knee in source.film.knees if knee.box and knee.box.overlap(box) > _SAME_KNEE)
    return next(beneath, KneeRecord() if source.knee.box else source.knee)
