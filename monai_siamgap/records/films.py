"""The record of one file."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from monai_siamgap.records.knees import KneeRecord

BodyPart = Literal["knee", "other", ""]
_SAME_KNEE = 0.5


class ReportId(NamedTuple):
    """The UIDs of a Structured Report."""

    study: str
    series: str
    instance: str


class Replaced(NamedTuple):
    """What is kept of a film's record that a correction has replaced."""

    key: str
    version: str
    report: ReportId | None


@dataclass(frozen=True, kw_only=True, slots=True)
class FilmRecord:
    """A file and its knees: one line of a results folder's journal.

    Attributes:
        file: the path as given.
        knees: from image left to right; at least one.
        key: the name of its pictures and DICOM results.
        digest, stamp: the SHA-256 of the file's bytes, if they could be read; and what shows that it still holds.
        base: what a relative path starts from.
        patient: a salted hash of the Patient ID.
        marks: salted hashes that tell two people of one Patient ID apart.
        date, body_part: by its tags; the date as YYYY-MM-DD.
        pixels: a hash of the image alone.
        turns: the quarter turns anticlockwise that made the film upright.
        size: the upright film's width and height, if the report has its pictures.
        is_crop: whether the whole picture is one knee's box.
        unwritten: why any pictures or DICOM results could not be made.
        image: a hash of the SOP Instance UID and the stored pixels, which a DICOM film shares with its corrections.
        version: a hash of what its tags say, which it shares only with its copies in other lossless encodings.
        report: its Structured Report, if one was written.
        replaced: its earlier versions, from the first on.
        first_digest: that of the first version whose readings it has taken over.
    """

    file: str
    knees: tuple[KneeRecord, ...]
    key: str = ""
    digest: str = ""
    stamp: tuple[int, ...] = ()
    base: str = ""
    patient: str = ""
    marks: tuple[str, ...] = ()
    date: str = ""
    body_part: BodyPart = ""
    pixels: str = ""
    turns: int = 0
    size: tuple[int, int] | None = None
    is_crop: bool = False
    unwritten: tuple[str, ...] = ()
    image: str = ""
    version: str = ""
    report: ReportId | None = None
    replaced: tuple[Replaced, ...] = ()
    first_digest: str = ""

    @property
    def read_as(self) -> str:
        """By which readings and random samples know the film, through renames and corrections."""
        return self.first_digest or self.digest

    @property
    def replaced_reports(self) -> list[ReportId]:
        """The Structured Reports of its earlier versions."""
        return [it.report for it in self.replaced if it.report]

    def after(self, earlier: "FilmRecord") -> Self:
        """This record in the place of an earlier one of the same image.

        Readings name a knee by its place among the rows, so they are taken over unless a knee has changed its place.
        """
        is_same = (self.version, self._sides) == (earlier.version, earlier._sides)
        replaced = () if is_same else (Replaced(earlier.key, earlier.version, earlier.report),)
        first = earlier.read_as if self._keeps_places_of(earlier) and earlier.read_as != self.digest else ""
        return replace(self, replaced=(*earlier.replaced, *replaced), first_digest=first)

    @property
    def _sides(self) -> list[str]:
        return [knee.side for knee in self.knees]

    def _keeps_places_of(self, earlier: "FilmRecord") -> bool:
        then, now = ({at: it.box for at, it in enumerate(film.knees) if it.box} for film in (earlier, self))
        if not (then and now):
            return len(earlier.knees) == 1 or len(self.knees) == len(earlier.knees)
        return self.turns == earlier.turns and all(
            at in now and box.overlap(now[at]) > _SAME_KNEE for at, box in then.items()
        )
