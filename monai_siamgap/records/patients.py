"""Telling apart the people who share an id."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import zip_longest

from monai_siamgap.records.ids import identity

Marks = tuple[str, ...]
"""Facts about a person, each in its own place, and empty if it is not known."""


def separate_people(ids: Sequence[str], marks: Sequence[Marks]) -> list[str]:
    """A name for each film's patient: its id, with ``#1``, ``#2`` and so on where the id has several people.

    People are numbered in the order of the films. A film that could be of several of them is of none.
    """
    by_id: dict[str, dict[Marks, None]] = defaultdict(dict)
    for patient, own in zip(ids, marks, strict=True):
        by_id[patient][own] = None
    names: dict[tuple[str, Marks], str] = {}
    for patient, seen in by_id.items():
        if _merged(seen) is None:
            people = {own: _merged([it for it in seen if _merged([own, it]) is not None]) or own for own in seen}
            numbers = {person: number for number, person in enumerate(dict.fromkeys(people.values()), 1)}
            names |= {(patient, own): f"{patient}#{numbers[person]}" for own, person in people.items()}
    return [names.get(film, film[0]) for film in zip(ids, marks, strict=True)]


def shared_id(patient: str) -> str:
    """What the people of one id have in common, as it is compared. They always stay in one training split."""
    return identity(re.sub(r"#\d+$", "", patient))


def _merged(marks: Collection[Marks]) -> Marks | None:
    """All that some marks say of one person, or None if they differ."""
    facts = [set(values) - {""} for values in zip_longest(*marks, fillvalue="")]
    return None if any(len(it) > 1 for it in facts) else tuple(min(it, default="") for it in facts)
