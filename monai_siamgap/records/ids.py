"""Patients' ids: written as they were typed, and compared loosely."""

import re
from pathlib import Path
from unicodedata import normalize

from monai_siamgap.records.names import stem

OAI_ID = re.compile(r"9\d{6}(?!\d)")
# Wider than the rule that gives a knee its side: smith_L and smith_R are one patient, even if the letters prove no
# side. A change here moves the patients of existing datasets to other splits.
_SIDE = re.compile(
    r"(?<![a-z])(?:left|right|lt|rt)(?=knee|[^a-z]|$)|(?<=knee)(?:left|right)(?![a-z])"
    r"|(?:(?<=\d)|(?<=\d[ ._-]))[lr](?=[ _-]|$)|(?:(?<=[_-])|(?<=knee ))[lr]$",
    re.I,
)
_BOTH_SIDES_OR_HASH = re.compile(r"(?<![a-z])[lr][ _&+-]+[lr]$|[a-z\d]{16,}$", re.I)
_PLACEHOLDER = re.compile(
    r"anon(ym(ous|i[sz]ed)?)?|de-?identified|unknown|none|null|n/?a|no_?id|removed|redacted|0|x+|\W*"
)


def identity(name: str) -> str:
    """An id as it is compared: spreadsheets drop leading zeros and add ``.0``, people change case, macOS accents."""
    number = re.fullmatch(r"0*(\d+?)(\.0)?", name.strip())
    return number[1] if number else normalize("NFC", name.strip().casefold())


def unless_placeholder(name: str) -> str:
    """Empty for a word that an anonymiser gives to everyone."""
    return "" if _PLACEHOLDER.fullmatch(identity(name)) else name


def without_side(name: str) -> str:
    """``"9001695L"`` to ``"9001695"``. A name that gives no side, or both, stays whole."""
    if len({word[0].upper() for word in _SIDE.findall(name)}) != 1 or _BOTH_SIDES_OR_HASH.search(name):
        return name
    return re.sub(r"([ ._-])[ ._-]+", r"\1", _SIDE.sub("", name)).strip(" ._-") or name


def patient_of(path: Path) -> str:
    """The patient in a file's name, as it is spelled there: an OAI id at its start, or the name without its side."""
    oai = OAI_ID.match(path.name)
    return oai[0] if oai else without_side(stem(path))
