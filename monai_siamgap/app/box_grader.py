"""The model's answer to a drawn box. Importing this takes seconds, so it waits for the first."""

import threading
from dataclasses import replace
from pathlib import Path

from monai_siamgap.anatomy import Finding
from monai_siamgap.anatomy.finder import MIN_KNEE_PIXELS
from monai_siamgap.app.drawn import drawn_item, knee_at
from monai_siamgap.app.film_cache import FilmCache, is_opposite
from monai_siamgap.app.items import ReviewItem
from monai_siamgap.errors import UserError
from monai_siamgap.inference import Grader
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.records.models import ModelInfo
from monai_siamgap.transforms import CROP_SIZE, StandardizeCrop
from monai_siamgap.transforms.pixels import cut_box

_MISTAKEN = (
    "The model would read this box in the opposite greys, so it gives no grade. "
    "Draw the box closer around the joint, or give your own."
)


class BoxGrader:
    """Grades drawn boxes.

    Args:
        bundle: its folder; by default the installed one.
        model: the one that graded the results.
    """

    def __init__(self, bundle: Path | None, model: ModelInfo) -> None:
        self._grader, self._model, self._lock = Grader(bundle, locate=False), model, threading.Lock()

    def __call__(self, source: ReviewItem, films: FilmCache, box: Box) -> ReviewItem:
        """A new item, for a box on the film of a refused one."""
        opened = films.open(source.film)
        box = box.within(Box.whole(opened.film.pixels)).rounded()
        if min(box.width, box.height * opened.film.aspect) < MIN_KNEE_PIXELS / 2:
            raise UserError("That box is too small; drag one around the whole joint.")
        if box.of(opened.film.pixels).min() == box.of(opened.film.pixels).max():
            raise UserError("That box is blank; drag one around the whole joint.")
        beneath = knee_at(source, box)
        knee = KneeRecord(box=box, side=beneath.side, side_source=beneath.side_source)
        cell = " ".join(map(str, opened.to_tags(box).rounded()))
        if box.width < MIN_KNEE_PIXELS:
            remark = f"The model grades no box under {MIN_KNEE_PIXELS} px wide, but you can."
            return drawn_item(source, knee, box_cell=cell, remark=remark)
        pixels = cut_box(opened.film.pixels, box, CROP_SIZE)
        crop = StandardizeCrop().with_place(pixels)
        is_inverted = is_opposite(crop.pixels[0].numpy(), opened.film.pixels, box.part(*crop.inside))
        if is_inverted != films.is_negative(drawn_item(source, knee)):
            return drawn_item(source, knee, box_cell=cell, remark=_MISTAKEN)
        with self._lock:
            (found,) = self._grader.grade([Finding(pixels=pixels)])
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
