"""``samples.json`` in a results folder: which knees each random sample was drawn from.

Knees are drawn in the order of a hash of their film's content and their place on it. So the order is the same for
every reader and under any file names, and a larger sample begins with a smaller one.
"""

import hashlib
import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock

from monai_siamgap.errors import ReasonCode, UserError
from monai_siamgap.files import write_json
from monai_siamgap.labels.readings import ReaderGrade, read_readings
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.results.layout import SAMPLES

_WITH_A_FILM = (ReasonCode.NO_KNEE, ReasonCode.SECOND_KNEE)
_MOST_UNLIKELY = 0.001


@dataclass(frozen=True)
class Draw:
    """The ``knees`` that were new when a sample was drawn, by :func:`knee_id`, and how many of them were ``drawn``."""

    knees: Sequence[str]
    drawn: int

    def renamed(self, films: Mapping[str, str]) -> "Draw":
        """The same, where some films go by another digest."""
        parts = (knee.partition(" ") for knee in self.knees)
        return replace(self, knees=[knee_id(films.get(film, film), place) for film, _, place in parts])


def knee_id(digest: str, knee: int | str) -> str:
    """A knee by its film's content and its place on the film."""
    return f"{digest} {knee}"


def can_be_shown(knee: KneeRecord) -> bool:
    """Whether a row has a film to read, graded or refused, and is not of a file that could not be used."""
    return knee.box is not None or knee.reason_code in _WITH_A_FILM


def read_draws(folder: Path, films: Sequence[FilmRecord], readings: Sequence[ReaderGrade]) -> list[Draw]:
    """Those on record, or else those that the blind readings show."""
    if not (folder / SAMPLES).is_file():
        return _repeated(films, {knee_id(it.film, it.knee) for it in readings if it.sampled == "1"})
    try:
        return [Draw(**it) for it in json.loads((folder / SAMPLES).read_bytes())]
    except (TypeError, ValueError) as error:
        raise UserError(f"{folder / SAMPLES} is not as siamgap review wrote it; restore it from a copy") from error


def draw_sample(
    folder: Path, films: Sequence[FilmRecord], knees: Sequence[Sequence[str]], size: int, seen: Collection[str] = ()
) -> list[str]:
    """Draw about ``size`` knees in random order, and put that on record.

    Knees that no earlier sample was drawn from make a new draw. Each draw gives its share, rounded up.

    Args:
        folder, films: the results.
        knees: those to draw from, each as the ids of its films, with the film that counts first.
        size: how many.
        seen: knees that the reader cannot read blind, which enter no new draw.
    """
    with FileLock(folder / ".samples.lock"):
        draws = read_draws(folder, films, read_readings(folder))
        known = {knee for draw in draws for knee in draw.knees}.union(seen)
        if new := sorted({ids[0] for ids in knees if known.isdisjoint(ids)}):
            draws.append(Draw(new, 0))
        offered = {knee for ids in knees for knee in ids}
        orders = [sorted(offered.intersection(draw.knees), key=_lot) for draw in draws]
        total = sum(map(len, orders)) or 1
        samples = [order[: math.ceil(size * len(order) / total)] for order in orders]
        draws = [replace(draw, drawn=max(draw.drawn, len(it))) for draw, it in zip(draws, samples, strict=True)]
        write_json(folder / SAMPLES, list(map(asdict, draws)))
    return sorted((knee for sample in samples for knee in sample), key=_lot)


def _lot(knee: str) -> bytes:
    return hashlib.sha256(f"sample {knee}".encode()).digest()


def _repeated(films: Sequence[FilmRecord], sampled: Collection[str]) -> list[Draw]:
    """The draws behind readings that have no record of them.

    A journal only grows, so each draw was from a run of its knees, and took all whose lot is below some limit. A run
    therefore ends where a knee below that limit was not read.
    """
    if not sampled:
        return []
    shown = (
        knee_id(it.read_as, at) for it in films for at, knee in enumerate(it.knees) if it.digest and can_be_shown(knee)
    )
    knees = list(dict.fromkeys(shown))
    lots, is_free = list(map(_lot, knees)), [True] * len(knees)
    read = sorted((at for at, knee in enumerate(knees) if knee in sampled), key=lots.__getitem__, reverse=True)
    draws = []
    for highest in (at for at in read if is_free[at]):
        ends = []
        for step in (-1, 1):
            at = highest + step
            while 0 <= at < len(knees) and is_free[at] and (knees[at] in sampled or lots[at] > lots[highest]):
                at += step
            ends.append(at)
        run = slice(ends[0] + 1, ends[1])
        is_free[run] = [False] * len(knees[run])
        draws.append(Draw(knees[run], sum(knee in sampled for knee in knees[run])))
    if len(draws) <= max(3, len(read) / 4):
        return draws
    # So many runs show no draws: the reader skipped many knees, or another program drew them. They count as one draw,
    # without the journal's end if chance cannot explain that none of it was read.
    end = max(read) + 1
    return [Draw(knees[:end] if (end / len(knees)) ** len(read) < _MOST_UNLIKELY else knees, len(read))]
