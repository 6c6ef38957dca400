"""The sides that readers set. None may turn two knees into one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from monai_siamgap.study.observations import Observation

IN_DOUBT = "in doubt"
"""The ``side_source`` of a knee that has no side because the readers and the films contradict each other."""


def settle_sides(knees: Sequence[Observation]) -> None:
    """Give each knee the side that its readers set, or none if that is in doubt. Visits must be named first."""
    if not any(knee.reader_sides for knee in knees):
        return
    doubtful = {knee for knee in knees if len(knee.sides) > 1} | set(_collisions(knees))
    for pair in _pairs(knees):  # each has its side from its place beside the other
        if doubtful & set(pair) or len({side for knee in pair for side in knee.sides}) == 1:
            doubtful.update(pair)
    for knee in knees:
        if knee in doubtful:
            knee.side, knee.side_source = "", IN_DOUBT
        elif knee.sides - {knee.side}:
            knee.side, knee.side_source = knee.sides.pop(), "reader"


def _collisions(knees: Sequence[Observation]) -> Iterator[Observation]:
    """Those that a reader's side would merge with a knee which was another before."""
    merged = defaultdict(list)
    for knee in knees:
        if knee.is_knee and len(knee.sides) == 1:
            merged[knee.film.patient, knee.visit, knee.sides.pop()].append(knee)
    for (*_, side), group in merged.items():
        if len({it.side or (it.film.entry["digest"] or it.film, it.box) for it in group}) > 1:
            yield from (it for it in group if it.side != side)


def _pairs(knees: Sequence[Observation]) -> list[list[Observation]]:
    """The knees of each film on which the model saw a right and a left leg."""
    by_film = defaultdict(list)
    for knee in knees:
        if knee.side:
            by_film[knee.film].append(knee)
    return [pair for pair in by_film.values() if sorted(it.side for it in pair) == ["L", "R"]]
