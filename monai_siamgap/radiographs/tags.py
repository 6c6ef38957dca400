"""Reading DICOM headers as archives really write them. A tag that is malformed counts as absent."""

import copy
import io
import logging
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from monai_siamgap.errors import Refusal
from monai_siamgap.radiographs.damage import BoundedFile, decoding

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.I)

_is_silent = ContextVar("is_silent", default=False)


class _WhileSilent(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _is_silent.get()


class _SilencedWarning(Warning, metaclass=_WhileSilent):
    """Stands for every warning of a silenced thread. ``catch_warnings`` would act on all threads, and mix them up."""


logging.getLogger("pydicom").addFilter(lambda _: not _is_silent.get())


@contextmanager
def silence_pydicom() -> Iterator[None]:
    """Silence this thread's warnings and pydicom's log: both quote the tags that they dislike, which name patients."""
    if not warnings.filters or warnings.filters[0][2] is not _SilencedWarning:
        warnings.simplefilter("ignore", _SilencedWarning)
    before = _is_silent.set(True)
    try:
        yield
    finally:
        _is_silent.reset(before)


def is_dicom(path: Path) -> bool:
    """Whether a file has DICOM's mark or, as old archives write them, starts straight with the first tags."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


def read_header(path: Path) -> Dataset:
    """The tags of a DICOM file, without its pixels."""
    with silence_pydicom(), BoundedFile(path) as stream, decoding():
        header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
        length = stream.tell()
        stream.seek(0)
        header.stored_bytes = stream.read(length)
        return header


def as_read(header: Dataset) -> Dataset:
    """A header as :func:`read_header` found it. pydicom drops a tag's bytes once its value has been used."""
    if (stored := getattr(header, "stored_bytes", None)) is None:
        return copy.deepcopy(header)
    with silence_pydicom():
        return pydicom.dcmread(io.BytesIO(stored), stop_before_pixels=True, force=True)


def header_if_any(path: Path) -> Dataset | None:
    """None for a file that is gone, forbidden, damaged or not DICOM."""
    with suppress(Refusal, PermissionError):
        return read_header(path) if is_dicom(path) else None
    return None


def values(header: Dataset | None, keyword: str) -> list[Any]:
    """A tag's values, or a sequence's items."""
    if not isinstance(header, Dataset) or keyword not in header:
        return []
    with silence_pydicom():
        try:
            value = header[keyword].value
        except Exception:  # pydicom converts a value on first use, and has an error for each way in which that fails
            element = dict(header.items())[Tag(keyword)]  # get_item would try again to convert an empty one
            is_text = isinstance(element, RawDataElement) and element.VR in ("DS", "IS", None)
            return element.value.decode("latin-1").split("\\") if is_text and element.value else []
    if value is None or value in ("", b""):
        return []
    return list(value) if isinstance(value, MultiValue | list | pydicom.Sequence) else [value]


def text(header: Dataset | None, keyword: str) -> str:
    """A tag as upper-case text, with a space between its values."""
    return " ".join(map(str, values(header, keyword))).strip(" \0").upper()


def numbers(header: Dataset | None, keyword: str) -> list[float]:
    """A tag's numbers. Some systems write them with a decimal comma."""
    words = [str(value).strip(" \0").replace(",", ".") for value in values(header, keyword)]
    return list(map(float, words)) if all(_NUMBER.fullmatch(it) and math.isfinite(float(it)) for it in words) else []


def number(header: Dataset | None, keyword: str, default: float = 0) -> float:
    """A tag's first number."""
    return next(iter(numbers(header, keyword)), default)
