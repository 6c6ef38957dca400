"""Several readers' verdicts on one knee, and the one that counts. No name decides anything but the adjudicator's."""

import re
from collections.abc import Mapping
from functools import cache
from statistics import median_high, median_low

from monai_siamgap.records.ids import identity

ADJUDICATOR = "consensus|adjudicated|adjudicator|final"
UNRESOLVED = "unresolved"

Verdicts = Mapping[str, str]
"""By reader: a grade, ``replaced`` or ``unreadable``."""


@cache
def reader_key(name: str) -> str:
    """A reader's name as it is compared."""
    return identity(" ".join(name.split()))


@cache
def is_adjudicator(reader: str) -> bool:
    """Whether a name stands for the readers' agreed grade, such as ``consensus`` or ``KL final``."""
    return bool(re.fullmatch(ADJUDICATOR, re.sub(r"kl|grade|score|[\W_]", "", reader.lower())))


def verdict_that_counts(verdicts: Verdicts) -> str:
    """The adjudicator's; or else what most readers say, or their median grade; or ``unresolved``. Empty without any."""
    said = _that_count(verdicts)
    grades, replaced = [int(it) for it in said if it.isdigit()], said.count("replaced")
    if 2 * len(grades) < len(said):
        return "replaced" if replaced else "unreadable"
    if not grades:
        return ""
    is_clear = replaced < len(grades) and median_low(grades) == median_high(grades)
    return str(median_low(grades)) if is_clear else UNRESOLVED


def grades_that_count(verdicts: Verdicts) -> tuple[int, ...]:
    """For estimates, which average them: the grade that counts, or each reader's if that is unresolved."""
    if (verdict := verdict_that_counts(verdicts)) == UNRESOLVED:
        return tuple(sorted(int(it) for it in _that_count(verdicts) if it.isdigit()))
    return (int(verdict),) if verdict.isdigit() else ()


def _that_count(verdicts: Verdicts) -> list[str]:
    return [it for reader, it in verdicts.items() if is_adjudicator(reader)] or list(verdicts.values())
