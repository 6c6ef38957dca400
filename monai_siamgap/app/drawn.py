"""Boxes that readers draw around knees which the locator missed."""

import itertools
from collections.abc import Iterable

from monai_siamgap.app.items import ReviewItem
from monai_siamgap.labels.readings import ReaderGrade
from monai_siamgap.records.boxes import Box
from monai_siamgap.records.knees import KneeRecord

_SAME_KNEE = 0.4  # the overlap from which two boxes are of one knee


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


def knee_at(source: ReviewItem, box: Box) -> KneeRecord:
    """The film's knee that a box lies on, or else the one that was not found."""
    beneath = (knee for knee in source.film.knees if knee.box and knee.box.overlap(box) > _SAME_KNEE)
    return next(beneath, KneeRecord() if source.knee.box else source.knee)
