"""Several readers' grades of one knee: their columns in a label table, and the grade that counts."""

import re
from collections.abc import Mapping, Sequence

from monai_siamgap.grades import parse_grade

READER = "reader|rater|observer|grader|annotator|radiologist|expert|doctor"
NO_VALUE = re.compile(r"|\.(:.*)?|na|n/a|#n/a|nan|null|none|-", re.I)
REPLACED = re.compile(r"t[kj][ra]|uk[ra]|(total )?(knee )?(replaced|replacement|prosthesis|arthroplasty|implant)", re.I)
CONSENSUS = "consensus"

_KL = "kl(?:grade|score)?|kellgrenlawrence(?:grade)?"
_AGREED = "consensus|adjudicated|adjudicator|final"
_BY_ROLE = re.compile(
    rf"(?:{_KL}|grade)?(?:(?:{READER})(?!(?:id|name|no|number|initials)$)\w+|r\d|{_AGREED})(?:{_KL}|grade)?"
)
_BY_NAME = re.compile(r"(kl|grade) .+|.+ kl( grade| score)?")
# Words by which a column of grades is that of a side, a visit, a compartment or a program, and not a reader's
_NO_READER = re.compile(
    r"\b(l|r(?! \d)|lt|rt|left|right|links|rechts|bl|base ?line|follow ?up|fu|v|t|visit|m|mo|months?|y|years?|pre|post"
    r"|(19|20)\d\d|med(ial)?|lat(eral)?|pf|tf|jsn|osteophytes?|oarsi|change|diff|max|min|mean|worst|binary|oa|p|prob"
    r"|model|ai|pred(icted|iction)?|old|previous|confidence|quality|id|no|number|code)\b"
)


def is_consensus(reader: str) -> bool:
    """Whether a name stands for the readers' agreed grade."""
    return bool(re.search(rf"\b({_AGREED})\b", _words(reader)))


def grade_that_counts(grades: Mapping[str, int]) -> int | None:
    """A consensus if there is one, or else the median. Of two middle grades, that of the reader first by name."""
    readers = sorted(grades, key=str.casefold)
    given = [grades[it] for it in [it for it in readers if is_consensus(it)] or readers]
    middle = sorted(given)[(len(given) - 1) // 2 : len(given) // 2 + 1]
    return next((grade for grade in given if grade in middle), None)


def verdict_that_counts(verdicts: Mapping[str, str]) -> str:
    """The readers' grade; or ``replaced`` or ``unreadable``, if their consensus or most of them say so."""
    verdicts = {reader: it for reader, it in verdicts.items() if is_consensus(reader)} or verdicts
    grades = {reader: int(verdict) for reader, verdict in verdicts.items() if verdict.isdigit()}
    if 2 * len(grades) < len(verdicts):
        return "replaced" if "replaced" in verdicts.values() else "unreadable"
    return str(grade_that_counts(grades)) if grades else ""


def mentions_grades(header: Sequence[str]) -> bool:
    """Whether any column's name speaks of grades."""
    return any(re.search(r"\b(kl|xrkl|grades?|kellgren)\b", _words(name)) for name in header)


def reader_columns(header: Sequence[str], lines: Sequence[Sequence[str]]) -> list[int]:
    """The places of the columns that hold one reader's grades, such as ``reader 1``, ``KL Smith`` or ``consensus``."""
    places = []
    for place, name in enumerate(map(_words, header)):
        is_named = _BY_ROLE.fullmatch(name.replace(" ", "")) or _BY_NAME.fullmatch(name)
        if is_named and not _NO_READER.search(name) and not re.fullmatch(_KL, name.replace(" ", "")):
            cells = [line[place].strip() for line in lines if place < len(line)]
            are_grades = [_is_like_a_grade(cell) for cell in cells if not NO_VALUE.fullmatch(cell)]
            if 2 * sum(are_grades) >= len(are_grades):  # so a mistyped grade is reported, and comments are passed over
                places.append(place)
    return places


def _is_like_a_grade(cell: str) -> bool:
    is_number = re.fullmatch(r"[0-4]([.,]\d+)?(e\+?0+)?", cell, re.I)
    return parse_grade(cell) is not None or bool(is_number or REPLACED.fullmatch(cell))


def _words(name: str) -> str:
    return " ".join(re.findall(r"\d+|[^\W\d_]+", name.lower()))
