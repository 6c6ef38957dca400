"""A results folder's records in their study: with their patients, their visits, and what readers said of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from monai_siamgap.errors import ReasonCode
from monai_siamgap.labels.tables import Row
from monai_siamgap.radiographs.film_tags import FilmTags
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import KneeRecord, SideSource

OWN_PATIENT = "file"
"""The ``patient_source`` of a file that tells no patient."""

_RULED_OUT = {ReasonCode.VIEW, ReasonCode.MODALITY, ReasonCode.OWN_RESULT}


@dataclass(frozen=True, eq=False, slots=True)
class StudyFilm:
    """A file of the results.

    Attributes:
        record: its line of the journal.
        path: where it was graded, in full.
        root: the input folder that it was found in.
        tags: its DICOM tags, or what the journal remembers of them.
        patient, patient_source: its patient's id, and what gave it.
        date: YYYY-MM-DD, or empty.
        visit, visit_in_path: a visit's label by the label table, and by the film's path or tags.
        labels: the label table's rows that may be of this film.
        confirmed: the places of those that are shown to be.
    """

    record: FilmRecord
    path: Path
    root: Path
    tags: FilmTags
    patient: str = ""
    patient_source: str = ""
    date: str = ""
    visit: str = ""
    visit_in_path: str = ""
    labels: tuple[Row, ...] = ()
    confirmed: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False, slots=True)
class StudyKnee:
    """A knee on a film, or a film that gave none.

    Attributes:
        film: the file.
        record: with the side that counts. For a box that a reader drew, that box and the model's answer to it.
        visit: what the films of one visit have in common.
        reader_sides: the sides that readers set.
        is_drawn: whether a reader drew the box.
        verdicts: each reader's: a grade, ``replaced`` or ``unreadable``.
        random: those of them that count as a random sample.
    """

    film: StudyFilm
    record: KneeRecord
    visit: str = ""
    reader_sides: frozenset[str] = frozenset()
    is_drawn: bool = False
    verdicts: Mapping[str, str] = field(default_factory=dict)
    random: Mapping[str, str] = field(default_factory=dict)

    def with_side(self, side: str, source: SideSource) -> Self:
        """The same knee, once something knows its side better."""
        return replace(self, record=replace(self.record, side=side, side_source=source))

    @property
    def side(self) -> str:
        """``R``, ``L`` or empty."""
        return self.record.side

    @property
    def sides(self) -> set[str]:
        """Those that readers set, or else its own if it has one."""
        return set(self.reader_sides or {self.side}) - {""}

    @property
    def is_knee(self) -> bool:
        """Whether the model or a reader saw a knee here."""
        return self.record.box is not None or any(it != "unreadable" for it in self.verdicts.values())

    @property
    def is_ruled_out(self) -> bool:
        """Whether the file's tags say that it is no frontal radiograph."""
        return self.record.reason_code in _RULED_OUT

    @property
    def is_graded(self) -> bool:
        """Whether the model graded it without a reader's help."""
        return self.record.grade is not None and not self.is_drawn
