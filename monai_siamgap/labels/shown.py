"""``shown.csv`` in a results folder: the knees whose model's answer each reader has been sent."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from monai_siamgap.labels.lines import DIGEST, LineFile, now
from monai_siamgap.labels.readers import reader_key
from monai_siamgap.records.ids import identity
from monai_siamgap.results.layout import SHOWN

KneeKey = tuple[str, str]
"""A film and its knee, as ``readings.csv`` names them."""


@dataclass(frozen=True, slots=True)
class _Shown:
    reader: str
    film: str
    knee: str
    time: str


def _checked(it: _Shown) -> _Shown:
    if not (it.reader and re.fullmatch(DIGEST, it.film) and identity(it.knee).isdigit()):
        raise ValueError
    return it


_FILE = LineFile(SHOWN, _Shown, "knee that was shown", _checked)


def add_shown(folder: Path, reader: str, knees: Iterable[KneeKey]) -> None:
    """Put knees on record. They are on disk when this returns."""
    time = now()
    _FILE.add(folder, (_Shown(reader, *knee, time) for knee in knees))


def read_shown(folder: Path, reader: str) -> set[KneeKey]:
    """A reader's knees."""
    return {(it.film, identity(it.knee)) for it in _FILE.read(folder) if reader_key(it.reader) == reader_key(reader)}
