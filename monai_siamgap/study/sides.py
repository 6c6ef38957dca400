"""The sides that readers set. None may turn two knees into one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from monai_siamgap.records.knees import SideSource
from monai_siamgap.study.knees import StudyKnee


def settle_sides(knees: list[StudyKnee]) -> list[StudyKnee]:
    """Give each knee the side that its readers set, or none if they and the films contradict each other."""
    if not any(knee.reader_sides for knee in knees):
        return knees
    doubtful = {knee for knee in knees if len(knee.sides) > 1} | set(_collisions(knees))
    for pair in _pairs(knees):  # each has its side from its place beside the other
        if doubtful & set(pair) or len({side for knee in pair for side in knee.sides}) == 1:
            doubtful.update(pair)

    def settled(knee: StudyKnee) -> StudyKnee:
        if knee in doubtful:
            return knee.with_side("", SideSource.IN_DOUBT)
        return knee.with_side(knee.sides.pop(), SideSource.READER) if knee.sides - {knee.side} else knee

    return list(map(settled, knees))


def _collisions(knees: Sequence[StudyKnee]) -> Iterator[StudyKnee]:
    """Those that a reader's side would merge with a knee which was another before."""
    merged = defaultdict(list)
    for knee in knees:
        if knee.is_seen and len(knee.sides) == 1:
            merged[knee.film.patient, knee.visit, knee.sides.pop()].append(knee)
    for (*_, side), group in merged.items():
        if len({it.side or (it.film.record.digest or it.film, it.record.box) for it in group}) > 1:
            yield from (it for it in group if it.side != side)


def _pairs(knees: Sequence[StudyKnee]) -> list[list[StudyKnee]]:
    """The knees of each film on which the model saw a right and a left leg."""
    by_film = defaultdict(list)
    for knee in knees:
        if knee.side:
            by_film[knee.film].append(knee)
    return [pair for pair in by_film.values() if sorted(it.side for it in pair) == ["L", "R"]]
