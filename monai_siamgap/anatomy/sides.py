"""Which knee is it? All the evidence is ranked here."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from monai_siamgap.radiographs import Radiograph
from monai_siamgap.records.knees import SideSource
from monai_siamgap.records.names import OTHER_KNEE, side_in_folder, side_in_text, stem

_NEAREST_FOLDERS = 3


class Side(NamedTuple):
    """``R`` or ``L``, and its source. Both are empty where nothing tells, or equal sources disagree.

    It ``conflicts`` if the fibula contradicts a side that the file states.
    """

    side: str = ""
    source: SideSource = SideSource.NONE
    conflicts: bool = False


class Leg(NamedTuple):
    """What a film shows of a leg.

    Attributes:
        fibula: the side of the image on which its fibula lies, ``left`` or ``right``; empty if that is not clear.
        has_knee: whether its knee was found.
    """

    fibula: str = ""
    has_knee: bool = True


def knee_sides(film: Radiograph, path: Path, legs: Sequence[Leg], side_by_side: bool) -> list[Side]:
    """The side of each of a film's legs.

    Args:
        film, path: the upright film, and its file.
        legs: from image left to right.
        side_by_side: whether they are two, and are known to stand in this order at one height.
    """
    orientation = film.orientation
    is_oriented = orientation in (("L", "F"), ("R", "F"))
    # By convention a film is shown as if facing the patient. A right leg, and its fibula, are then at image left.
    at = dict(zip(("left", "right"), "LR" if orientation == ("R", "F") else "RL", strict=True))
    by_anatomy = [Side(at[leg.fibula], SideSource.ANATOMY) if leg.fibula else Side() for leg in legs]
    by_place = [Side(side, SideSource.TAG if is_oriented else SideSource.CONVENTION) for side in at.values()]
    stated = None if film.tags.is_bilateral else _stated_side(film, path)
    fibulas = [leg.fibula for leg in legs]

    def checked(side: Side, anatomy: Side) -> Side:
        if not (side.side and anatomy.side) or side.side == anatomy.side:
            return side
        # Without the orientation, the film may be mirrored, and the fibula then says nothing.
        return Side(conflicts=True) if is_oriented and side.source == SideSource.TAG else side._replace(conflicts=True)

    if len(legs) == 1:
        return [checked(stated, by_anatomy[0])] if stated else by_anatomy
    if side_by_side and film.tags.is_bilateral and fibulas[0] == fibulas[1]:  # one of the two may be mirrored
        return [
            side._replace(conflicts=it.side not in ("", side.side))
            for side, it in zip(by_place, by_anatomy, strict=True)
        ]
    if side_by_side and fibulas[0] != "right" and fibulas[1] != "left":
        if all(leg.has_knee for leg in legs):
            return by_place if all(fibulas) or not (stated and stated.source == SideSource.TAG) else [Side(), Side()]
        if not stated:
            return by_place
        # Under one side's name, the other leg may be a second view of it.
        return [
            _beside_a_part(side, stated) if leg.has_knee else Side() for side, leg in zip(by_place, legs, strict=True)
        ]
    if stated and len({leg.fibula for leg in legs if leg.has_knee}) == 1:  # views of one knee
        return [checked(stated, it) if leg.has_knee else Side() for it, leg in zip(by_anatomy, legs, strict=True)]
    return by_anatomy if all(leg.fibula for leg in legs if leg.has_knee) else [Side()] * len(legs)


def _beside_a_part(by_place: Side, stated: Side) -> Side:
    """A knee beside a part of the other leg. On a mirrored film its name is right; on another its place is."""
    if stated.side in ("", by_place.side):
        return by_place
    return Side(conflicts=True) if stated.source == SideSource.TAG else by_place._replace(conflicts=True)


def _stated_side(film: Radiograph, path: Path) -> Side | None:
    """The one side that the best evidence names for the whole film, or None if nothing names one."""
    for rank in _evidence(film, path):
        if told := [side for side in rank if side.side in ("R", "L")]:
            return told[0] if len({side.side for side in told}) == 1 else Side()
    return None


def _evidence(film: Radiograph, path: Path) -> Iterator[Iterable[Side]]:
    """From the best rank to the worst."""
    yield [Side(it[:1], SideSource.TAG) for it in (film.tags.image_laterality, film.tags.laterality)]
    descriptions = film.tags.descriptions
    folders = [it.name for it in path.absolute().parents[:_NEAREST_FOLDERS]]
    if OTHER_KNEE.search(" ".join([*descriptions, *folders, stem(path)])):  # then only the series speaks for this film
        descriptions, folders = descriptions[:1], folders[:1]
    yield [
        *(Side(side_in_text(it), SideSource.DESCRIPTION) for it in descriptions),
        *(Side(side_in_folder(it), SideSource.FOLDER) for it in folders),
    ]
    yield [Side(side_in_text(stem(path)), SideSource.FILE)]
