"""The knees of a results folder as things to read."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from monai_siamgap.labels.draws import can_be_shown
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import KneeRecord


@dataclass(frozen=True)
class ReviewItem:
    """A row of the results, or a box that a reader drew.

    Attributes:
        id: by which the page names it. It covers the film's content, so an outdated page cannot name another film.
        film, knee: their records. A box is on the film as the locator turned it.
        index: the place among the film's knees of this row, or of the one that the box was drawn on.
        name: its name in ``readings.csv``. A drawn box has none until it is read.
        drawn_on: of a drawn box, the id of that row.
        box_cell, probabilities_cell: of a drawn box, as in ``readings.csv``.
        remark: of a drawn box, what the reader should know of the model's answer.
    """

    id: str
    film: FilmRecord
    knee: KneeRecord
    index: int
    name: str
    drawn_on: str = ""
    box_cell: str = ""
    probabilities_cell: str = ""
    remark: str = ""

    @property
    def is_knee(self) -> bool:
        """Whether it is a knee, graded or refused, and not a file that could not be read."""
        return can_be_shown(self.knee)

    @property
    def needs_a_look(self) -> bool:
        """Whether it is in the usual queue."""
        return self.is_knee and bool(self.knee.reason or self.knee.second_look)


def items_of(films: Iterable[FilmRecord]) -> list[ReviewItem]:
    """Every row."""
    return [
        ReviewItem(_hash(f"{film.key}-{index} {film.digest}")[:20], film, knee, index, str(index))
        for film in films
        for index, knee in enumerate(film.knees)
    ]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
