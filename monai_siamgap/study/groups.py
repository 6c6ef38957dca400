"""``--by``: the group of each knee."""

from collections import defaultdict
from collections.abc import Sequence

from monai_siamgap.errors import UserError
from monai_siamgap.labels.tables import LabelRow
from monai_siamgap.records.ids import identity
from monai_siamgap.study.knee_visits import KneeVisit
from monai_siamgap.study.knees import StudyFilm

_MOST_GROUPS = 12


def groups_of(visits: Sequence[KneeVisit], rows: Sequence[LabelRow]) -> dict[KneeVisit, str]:
    """Each visit's group, for the knees that have one. A row without a side or a file is of both a patient's knees.

    Raises:
        UserError: if there are too many groups or none, or a knee is in two.
    """
    spelled = {identity(it): it for it in sorted({row.group for row in rows} - {""}, reverse=True)}
    if len(spelled) > _MOST_GROUPS:
        raise UserError(
            f"the column of --by has {len(spelled)} values, and the limit is {_MOST_GROUPS}; group them first"
        )
    knees = defaultdict(list)
    for it in visits:
        knees[it.knee.film.patient, it.knee.side or it].append(it)
    found: dict[KneeVisit, str] = {}
    for own in knees.values():
        films = [it.film for visit in own for it in visit.films]
        # A knee of unknown side is in a group only if both knees are.
        groups = {_group(films, side) for side in own[0].knee.side or "RL"}
        if len(groups) == 1 and (group := groups.pop()):
            found |= dict.fromkeys(own, spelled[group])
    if not found:
        raise UserError(
            "no knee has a value in the column of --by; check its cells, and the table's patients and sides"
        )
    return found


def without_films(films: Sequence[StudyFilm], rows: Sequence[LabelRow]) -> int:
    """How many patients or files have a group, and no film among the results."""
    seen = {identity(row.patient or row.file) for film in films for row in film.named}
    return len({identity(row.patient or row.file) for row in rows if row.group} - seen)


def _group(films: Sequence[StudyFilm], side: str) -> str:
    rows = {identity(row.group): row for film in films for row in film.named if row.group and row.side in ("", side)}
    if len(rows) > 1:
        one, other, *_ = rows.values()
        raise UserError(
            f"{one.where} and row {other.number} put one knee in two groups; --by needs a column that stays the same "
            "over a knee's visits, and a side column if it differs between a patient's knees"
        )
    return next(iter(rows), "")
