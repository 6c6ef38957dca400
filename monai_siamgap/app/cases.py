"""The rows of a results folder as things to read, and the random sample of them."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from monai_siamgap.errors import ReasonCode
from monai_siamgap.outputs.page import Row, page_rows
from monai_siamgap.records.boxes import Box
from monai_siamgap.results.journal import Entry
from monai_siamgap.study.films import digest_of

_WITH_A_FILM = ("", ReasonCode.NO_KNEE, ReasonCode.SECOND_KNEE)


@dataclass
class Case:
    """A row of the results, or a box that a reader drew.

    Attributes:
        entry: its film's, with the digest. That is empty for a film of format 1 that is gone.
        row: what the page may show of it.
        knee: its name in ``readings.csv``. A drawn box gets one when it is first read.
        box_cell, probabilities_cell: of a drawn box, as in ``readings.csv``.
    """

    entry: Entry
    row: Row
    knee: str
    box_cell: str = ""
    probabilities_cell: str = ""

    @property
    def film(self) -> str:
        return self.entry["digest"]

    @property
    def box(self) -> Box | None:
        """On the film as the locator turned it."""
        return None if self.row["x0"] is None else Box(*(self.row[edge] for edge in Box._fields))

    @property
    def is_knee(self) -> bool:
        """Whether it is a knee, graded or refused, and not a file that could not be read."""
        return self.box is not None or self.row["reason_code"] in _WITH_A_FILM


def cases_of(entries: Sequence[Entry], folder: Path) -> list[Case]:
    """Every row. Its id covers the film's content, so a page that is out of date cannot name another film."""
    cases = []
    for stored in tqdm(entries, "Finding the films", unit="file", delay=2, disable=None):
        entry = stored if stored["digest"] is not None else stored | {"digest": digest_of(stored, folder), "stamp": []}
        for row in page_rows(entry):
            name = hashlib.sha256(f"{row['id']} {entry['digest']}".encode()).hexdigest()[:20]
            case = Case(entry, row | {"id": name}, str(row["index"]))
            case.row["is_knee"] = case.is_knee
            cases.append(case)
    return cases


def draw_sample(cases: Iterable[Case], size: int) -> list[Case]:
    """Knees drawn uniformly at random, in random order. Copies of a film count once.

    The order is that of a hash of the film's content and the knee's place on it. So it is the same for every reader
    and under any file names, and a larger sample begins with a smaller one.
    """
    knees = {f"sample {it.film} {it.knee}": it for it in cases if it.is_knee and it.film}
    return [knees[name] for name in sorted(knees, key=lambda name: hashlib.sha256(name.encode()).digest())[:size]]
