"""Kellgren-Lawrence grades: how people write them, and the two questions asked of their probabilities."""

import re
from collections.abc import Iterable, Sequence

from monai_siamgap.errors import UserError

KL_GRADES = (0, 1, 2, 3, 4)
KL_NAMES = ("none", "doubtful", "minimal", "moderate", "severe")
PROBABILITY_COLUMNS = (*(f"p_kl{grade}" for grade in KL_GRADES), "p_oa", "p_early_oa")

# 2, 2.0, KL-2, Grade 2, 2Mild, 2 (minimal), and the OAI's "2: 2"
_GRADE = re.compile(r"(?:k[-&]?l[ _-]*)?(?:grade[ _-]*)?0?([0-4])(?:[.,]0+|: *\1|[ :_(-]*[a-z]{4,}\)?)?", re.I)


def parse_grade(text: str) -> int | None:
    """The grade that a folder's name or a table's cell spells, if any."""
    match = _GRADE.fullmatch(text.strip())
    return int(match[1]) if match else None


def choose_grades(grades: Sequence[int] | str | int) -> list[int]:
    """The ``--grades`` setting as a sorted list: ``0,2``, ``[0, 2]`` and ``"0 2"`` are the same."""
    chosen = [parse_grade(word) for word in re.findall(r"[^\s,;()\[\]'\"]+", str(grades))]
    known = sorted({grade for grade in chosen if grade is not None})
    if len(known) != len(chosen) or len(known) < 2:
        raise UserError(f"grades must be two or more different KL grades from 0 to 4, such as 0,2; not {grades}")
    return known


def probability_cells(grades: Sequence[int], probabilities: Iterable[float]) -> list[float | None]:
    """The values of ``PROBABILITY_COLUMNS``, with None for those that a model of these grades cannot give."""
    p = dict(zip(grades, map(float, probabilities), strict=True))
    oa = sum(value for grade, value in p.items() if grade >= 2) if min(grades) < 2 <= max(grades) else None
    early = p[2] / (p[0] + p[2] or 1) if {0, 2} <= p.keys() else None
    return [None if value is None else float(f"{value:.6g}") for value in (*map(p.get, KL_GRADES), oa, early)]
