"""A results folder's records in their study: with their patients, their visits, and what readers said of them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from monai_siamgap.errors import ReasonCode
from monai_siamgap.labels.calipers import ReaderCaliper
from monai_siamgap.labels.draws import knee_id
from monai_siamgap.labels.readers import Verdicts
from monai_siamgap.labels.tables import LabelRow
from monai_siamgap.radiographs.film_tags import FilmTags
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import KneeRecord, SideSource

OWN_PATIENT = "file"
"""The ``patient_source`` of a file that tells no patient."""

_NO_RADIOGRAPH = {ReasonCode.ARCHIVE, ReasonCode.UNSUPPORTED, ReasonCode.MODALITY, ReasonCode.OWN_RESULT}

EXCLUSIONS = {
    "not_radiographs": "Documents, archives, other modalities",
    "other_views": "Other views",
    "other_parts": "Other parts of the body",
    "children": "Patients under 18",
    "disputed": "One image under several ids",
}
"""Why a file has no row in a study, with the words for it."""


@dataclass(frozen=True, eq=False, slots=True)
class StudyFilm:
    """A file of the results.

    Attributes:
        record: its line of the journal.
        path: where it was graded, in full.
        root: the input folder that it was found in.
        tags: its DICOM tags, or what the journal remembers of them.
        patient, patient_source: its patient's id, and what gave it.
        is_settled: whether a table says whose this very file is.
        is_disputed: whether the same image stands under another id too.
        date: YYYY-MM-DD, or empty.
        label: its visit's label, by the label table, or else by its path or tags.
        is_labelled: whether the table gave it.
        rows: the label table's rows that may be of this film.
        named: those, and its patient's rows of other visits.
        confirmed: the places of those that are shown to be.
    """

    record: FilmRecord
    path: Path
    root: Path
    tags: FilmTags
    patient: str = ""
    patient_source: str = ""
    is_settled: bool = False
    is_disputed: bool = False
    date: str = ""
    label: str = ""
    is_labelled: bool = False
    rows: tuple[LabelRow, ...] = ()
    named: tuple[LabelRow, ...] = ()
    confirmed: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False, slots=True)
class StudyKnee:
    """A knee on a film, or a film that gave none.

    Attributes:
        film: the file.
        record: with the side that counts. For a box that a reader drew, that box and the model's answer to it.
        visit: what the films of one visit have in common.
        index: its place among the film's rows, unless only a reader found it.
        reader_sides: the sides that readers set.
        is_drawn: whether a reader drew the box.
        readings: what readers said in ``siamgap review``.
        blind: those of them that were given blind, in a random sample.
        labels: what the label table says.
        split: the training split that the table names.
        calipers: the readers' calipers and markers that its measurements have taken in.
    """

    film: StudyFilm
    record: KneeRecord
    visit: str = ""
    index: int | None = None
    reader_sides: frozenset[str] = frozenset()
    is_drawn: bool = False
    readings: Verdicts = field(default_factory=dict)
    blind: Verdicts = field(default_factory=dict)
    labels: Verdicts = field(default_factory=dict)
    split: str = ""
    calipers: tuple[ReaderCaliper, ...] = ()

    def with_side(self, side: str, source: SideSource) -> Self:
        """The same knee, once something knows its side better."""
        return replace(self, record=replace(self.record, side=side, side_source=source))

    @property
    def id(self) -> str:
        """By which a random sample knows it, if it can be drawn."""
        digest = self.film.record.read_as
        return knee_id(digest, self.index) if digest and self.index is not None else ""

    @property
    def side(self) -> str:
        """``R``, ``L`` or empty."""
        return self.record.side

    @property
    def sides(self) -> set[str]:
        """Those that readers set, or else its own if it has one."""
        return set(self.reader_sides or {self.side}) - {""}

    @property
    def verdicts(self) -> Verdicts:
        """Each reader's. What one said in review outranks the table."""
        return {**self.labels, **self.readings}

    @property
    def is_seen(self) -> bool:
        """Whether the model or a reader saw a knee here."""
        return self.record.box is not None or any(it != "unreadable" for it in self.verdicts.values())

    @property
    def is_shown(self) -> bool:
        """Whether a knee was seen here, or its leg beside the other knee."""
        return self.is_seen or len(self.film.record.knees) > 1

    @property
    def is_graded(self) -> bool:
        """Whether the model graded it without a reader's help."""
        return self.record.grade is not None and not self.is_drawn

    @property
    def exclusion(self) -> str:
        """Which of ``EXCLUSIONS`` holds, if any. Only tags rule a radiograph out."""
        code, film = self.record.reason_code, self.film
        is_undecodable = code == ReasonCode.UNSUPPORTED and (film.record.patient or film.record.date)
        if code in _NO_RADIOGRAPH and not is_undecodable:
            return "not_radiographs"
        if code == ReasonCode.VIEW:
            return "other_views"
        if code == ReasonCode.CHILD or film.tags.is_child:
            return "children"
        if film.tags.body_part == "other" and not self.is_shown:
            return "other_parts"
        return "disputed" if film.is_disputed else ""
