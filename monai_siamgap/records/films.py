"""The record of one file."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from monai_siamgap.records.knees import KneeRecord

BodyPart = Literal["knee", "other", ""]


class ReportId(NamedTuple):
    """The UIDs of a Structured Report."""

    study: str
    series: str
    instance: str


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
        image: by which the service knows a DICOM film again in another encoding.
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
