"""Which knee a row of a label table grades. Where that would be a guess, none."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from monai_siamgap.labels.layouts import split_of
from monai_siamgap.labels.tables import LabelRow
from monai_siamgap.labels.visits import series_folder, visit_key
from monai_siamgap.records.knees import SideSource
from monai_siamgap.study.knees import StudyKnee

_REMEDY = "give the table a date column, or a file column with the graded films' paths"


def with_labels(knees: Sequence[StudyKnee], rows: Sequence[LabelRow]) -> tuple[list[StudyKnee], dict[LabelRow, str]]:
    """The knees with their rows' verdicts; and the graded rows that found no knee, each with the reason.

    A row must fit one knee at one visit, which may have several films.
    """
    on_film = Counter(knee.film for knee in knees)
    knees = [_with_table_side(knee) if on_film[knee.film] == 1 else knee for knee in knees]
    concerned, claims = defaultdict(list), defaultdict(list)
    unmatched: dict[LabelRow, str] = {}
    for knee in knees:
        for row in knee.film.rows:
            concerned[row.where].append(knee)
    for row in (row for row in rows if row.verdicts):
        own, why = _knees_of(row, concerned[row.where])
        unmatched |= {} if own else {row: why}
        for knee in own:
            claims[knee].append(row)
    labelled = {}
    for knee, claimed in claims.items():
        said = {item for row in claimed for item in row.verdicts.items()}
        if len(dict(said)) < len(said) or len({visit_key(row) for row in claimed}) > 1:
            unmatched |= dict.fromkeys(claimed, f"rows of other visits or grades fit the same knee; {_REMEDY}")
        else:
            split = max(split_of(row, ", or switch the column off with --column split=") for row in claimed)
            labelled[knee] = replace(knee, labels=dict(sorted(said)), split=split)
    return [labelled.get(knee, knee) for knee in knees], unmatched


def _stated_side(knee: StudyKnee) -> str:
    """Empty if only its anatomy tells: a mirrored film would then take the other knee's row."""
    return "" if knee.record.side_source == SideSource.ANATOMY else knee.side


def _with_table_side(knee: StudyKnee) -> StudyKnee:
    """A film's only knee, if it states no side, takes the one that the table gives to that file."""
    sides = {row.side for row in knee.film.rows if row.file}
    if _stated_side(knee) or sides not in ({"R"}, {"L"}):
        return knee
    conflicts = knee.record.side_conflict or bool({knee.side} - sides - {""})
    return replace(knee, record=replace(knee.record, side_conflict=conflicts)).with_side(min(sides), SideSource.TABLE)


def _knees_of(row: LabelRow, knees: list[StudyKnee]) -> tuple[list[StudyKnee], str]:
    """Of the knees on the films that a row may be of, those that it grades; and what to say if there are none."""
    if not knees:
        return [], "no film has its file, or its patient at its date or visit; or several files have its name"
    knees = [it for it in knees if it.exclusion != "other_parts"]
    knees = [it for it in knees if not row.side or _stated_side(it) in ("", row.side)]
    knees = [it for it in knees if row.where in it.film.confirmed] or knees
    # A refused film counts too, since it may be all that is left of the visit that was graded.
    if len({(it.film.patient, _occasion(it)) for it in knees}) > 1:
        return [], f"it fits several visits or patients; {_REMEDY}"
    knees = [it for it in knees if not it.exclusion]
    if row.side:
        own = [it for it in knees if _stated_side(it) == row.side]
        why = (
            "its film does not say which side it shows; give the table a file column"
            if knees
            else "no film shows that knee"
        )
    else:
        own = [it for it in knees if it.record.box or it.side or len(it.film.record.knees) > 1] or knees
        if len({it.side or it for it in own}) > 1:
            return [], "it has no side, and fits two knees; give the table a side column"
        why = "its film is excluded"
    undated = {
        it.film.record.digest or it.film for it in own if it.record.box and not (it.visit or it.film.tags.study_uid)
    }
    return ([], f"it fits several films that may be of different visits; {_REMEDY}") if len(undated) > 1 else (own, why)


def _occasion(knee: StudyKnee) -> str:
    """What films have in common that may be of one visit."""
    film = knee.film
    return knee.visit or film.tags.accession or film.tags.study_uid or series_folder(film.path.parent)
