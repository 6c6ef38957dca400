"""The rows of a results folder, each with its patient, its visit and what readers said of it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from monai_siamgap.errors import ReasonCode
from monai_siamgap.labels.tables import Row
from monai_siamgap.records.boxes import Box
from monai_siamgap.results.journal import Entry

_RULED_OUT = {ReasonCode.VIEW, ReasonCode.MODALITY, ReasonCode.OWN_RESULT}


@dataclass(eq=False, slots=True)
class Film:
    """A file of the results.

    Attributes:
        entry: its line of the journal.
        path: where it was graded, in full.
        root: the input folder that it was found in.
        tags: its DICOM tags, or what the journal remembers of them.
        patient, patient_source: its patient's id, and what gave it.
        date: YYYY-MM-DD, or empty.
        visit, visit_in_path: a visit's label by the label table, and by the film's path or tags.
        labels: the label table's rows that may be of this film.
        confirmed: the places of those that are shown to be.
    """

    entry: Entry
    path: Path
    root: Path
    tags: dict[str, str] = field(default_factory=dict)
    patient: str = ""
    patient_source: str = ""
    date: str = ""
    visit: str = ""
    visit_in_path: str = ""
    labels: list[Row] = field(default_factory=list)
    confirmed: set[str] = field(default_factory=set)


@dataclass(eq=False, slots=True)
class Observation:
    """A knee on a film, or a film that gave none.

    Attributes:
        film: the file.
        row: its row of ``predictions.csv``. For a box that a reader drew, that box and the model's answer to it.
        side, side_source: as in the row, unless a reader or the label table knows better.
        reader_sides: the sides that readers set.
        is_drawn: whether a reader drew the box.
        visit: what the films of one visit have in common.
        verdicts: each reader's: a grade, ``replaced`` or ``unreadable``.
        random: those of them that count as a random sample.
    """

    film: Film
    row: dict[str, Any]
    side: str = ""
    side_source: str = ""
    reader_sides: frozenset[str] = frozenset()
    is_drawn: bool = False
    visit: str = ""
    verdicts: dict[str, str] = field(default_factory=dict)
    random: dict[str, str] = field(default_factory=dict)

    @property
    def box(self) -> Box | None:
        """The knee's, if one was found or drawn."""
        return None if self.row["x0"] is None else Box(*(self.row[edge] for edge in Box._fields))

    @property
    def sides(self) -> set[str]:
        """Those that readers set, or else its own if it has one."""
        return set(self.reader_sides or {self.side}) - {""}

    @property
    def is_knee(self) -> bool:
        """Whether the model or a reader saw a knee here."""
        return self.row["x0"] is not None or any(it != "unreadable" for it in self.verdicts.values())

    @property
    def is_ruled_out(self) -> bool:
        """Whether the file's tags say that it is no frontal radiograph."""
        return self.row["reason_code"] in _RULED_OUT

    @property
    def is_graded(self) -> bool:
        """Whether the model graded it without a reader's help."""
        return self.row["grade"] is not None and not self.is_drawn
