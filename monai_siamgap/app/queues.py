"""The knees that are read without the model's answers: a random sample, disagreements, or a knee's visits."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase

from monai_siamgap.errors import UserError
from monai_siamgap.labels.draws import can_be_shown, draw_sample, knee_id
from monai_siamgap.labels.readers import UNRESOLVED, is_adjudicator, reader_key, verdict_that_counts
from monai_siamgap.labels.readings import ReaderGrade, read_readings
from monai_siamgap.outputs.page import PageRow
from monai_siamgap.results import ResultsFolder
from monai_siamgap.study.changes import courses
from monai_siamgap.study.knee_visits import KneeVisit, knee_visits
from monai_siamgap.study.loading import assemble_results, open_study

_OTHER_READER = "Another reader can read them blind, under another name with --reader."


@dataclass(frozen=True)
class Queue:
    """What there is to read.

    Attributes:
        knees: in order, by :func:`knee_id`, each with what the page is told of it.
        notes: what the reader should know of those that are left out.
        boxes: for a knee that readers drew, one of their readings.
    """

    knees: dict[str, PageRow]
    notes: Sequence[str] = ()
    boxes: dict[str, ReaderGrade] = field(default_factory=dict)


def sampled_knees(results: ResultsFolder, size: int, seen: Collection[str] = (), read: Collection[str] = ()) -> Queue:
    """Knees that are drawn at random from those at their first visit, in random order.

    Args:
        results: the folder.
        size: how many.
        seen: those whose answers the reader may know. One film of a knee is enough to leave it out.
        read: those that the reader has read blind, which stay.
    """
    study, knees = assemble_results(results), []
    for visit in (it for it in knee_visits(study) if it.is_first):
        shown = [it for it in visit.films if it.id and can_be_shown(it.record)]
        is_seen = any(it.id in seen for it in shown) and not any(it.id in read for it in shown)
        if results.request.served:  # the service deletes old films, and nobody can read those
            shown = [it for it in shown if it.blind or (results.path / it.film.record.file).is_file()]
        knees += [([it.id for it in shown], is_seen)] if shown else []
    barred, count = {knee for ids, is_seen in knees if is_seen for knee in ids}, sum(it for _, it in knees)
    drawn = draw_sample(results.path, [film.record for film in study.films], [ids for ids, _ in knees], size, barred)
    drawn = [it for it in drawn if it not in barred]
    note = f"Knees left out of the sample, since you have been shown or have read them before: {count}. {_OTHER_READER}"
    if count and not drawn:
        raise UserError(f"No knee is left for you to read blind. {note}")
    return Queue({it: {"file": f"Knee {number}"} for number, it in enumerate(drawn, 1)}, [note] if count else [])


def disagreements(results: ResultsFolder, adjudicator: str, labels: Path | None, columns: Sequence[str]) -> Queue:
    """The knees on which readers differ, unless another adjudicator has settled them. Unresolved ones come first."""
    found = {}
    for visit in knee_visits(open_study(results, labels, columns=columns)):
        said = {reader: it for reader, it in sorted(visit.verdicts.items()) if not is_adjudicator(reader)}
        own = [it for film in visit.films for it in film.readings if reader_key(it) == reader_key(adjudicator)]
        is_settled = len(said) < len(visit.verdicts) and not own
        if len(set(said.values())) > 1 and not is_settled:
            found[visit] = said
    ids, boxes = _ids(results, found)
    if not ids:
        raise UserError("there is no knee on which readers disagree; give a table of further readers with --labels")
    order = sorted(ids, key=lambda it: (verdict_that_counts(found[it]) != UNRESOLVED, _lot(ids[it])))
    knees = {
        ids[it]: {"file": f"Knee {number}", "side": it.knee.side, "readers": list(found[it].items())}
        for number, it in enumerate(order, 1)
    }
    return Queue(knees, (), boxes)


def visits_together(
    results: ResultsFolder, final: Collection[str], labels: Path | None, columns: Sequence[str]
) -> Queue:
    """Each knee that has several visits. Only the films' content decides the order, of the knees and of their visits.

    A knee with a ``final`` reading is left out: only first visits are sampled, so that would give the order away.
    """
    followed = [it for it in courses(knee_visits(open_study(results, labels, columns=columns))) if len(it) > 1]
    ids, boxes = _ids(results, [visit for course in followed for visit in course])
    readable = [sorted((it for it in course if it in ids), key=lambda it: _lot(ids[it])) for course in followed]
    if not (several := [it for it in readable if len(it) > 1]):
        raise UserError(
            "no knee has two visits; its films need a patient, a side and a date or visit, which --labels can give"
        )
    unread = [course for course in several if not any(film.id in final for it in course for film in it.films)]
    count = len(several) - len(unread)
    note = (
        f"Knees left out, since your final reading in the sample would give their order away: {count}. {_OTHER_READER}"
    )
    if not unread:
        raise UserError(f"No knee is left for you to read in pairs. {note}")
    knees = {
        ids[it]: {
            "file": f"Knee {number}, film {letter}",
            "side": it.knee.side,
            "is_crop": True,
            "group": number,
            "letter": letter,
        }
        for number, course in enumerate(sorted(unread, key=lambda course: _lot(ids[course[0]])), 1)
        for at, it in enumerate(course)
        for letter in [ascii_uppercase[at % 26] * (at // 26 + 1)]
    }
    return Queue(knees, [note] if count else [], boxes)


def _ids(results: ResultsFolder, visits: Collection[KneeVisit]) -> tuple[dict[KneeVisit, str], dict[str, ReaderGrade]]:
    """The ids of those that can be shown, and the ``boxes`` of a :class:`Queue`."""
    drawn = {(it.film, it.drawn_box): it for it in read_readings(results.path) if it.box}
    ids, boxes = {}, {}
    for visit in visits:
        knee = visit.knee
        if knee.is_drawn and (reading := drawn.get((knee.film.record.read_as, knee.record.box))):
            ids[visit] = knee_id(reading.film, reading.knee)
            boxes[ids[visit]] = reading
        elif knee.id and can_be_shown(knee.record):
            ids[visit] = knee.id
    return ids, boxes


def _lot(knee: str) -> bytes:
    return hashlib.sha256(f"order {knee}".encode()).digest()
