"""A study's knees, each once at each visit: which film counts, and whose grade."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from monai_siamgap.errors import ReasonCode
from monai_siamgap.labels.calipers import MARKER
from monai_siamgap.labels.readers import Verdicts, verdict_that_counts
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.study.knees import OWN_PATIENT, StudyKnee
from monai_siamgap.study.loading import Study
from monai_siamgap.study.timeline import Place, order_visits
from monai_siamgap.study.verdicts import readable
from monai_siamgap.study.widths import calipers_of

_NOT_FOUND = {ReasonCode.NO_KNEE, ReasonCode.SECOND_KNEE}
_NO_ANSWER = KneeRecord()


@dataclass(frozen=True, eq=False, slots=True)
class KneeVisit:
    """One patient's knee at one visit, or a film that may show one.

    Attributes:
        films: the knee on each of its films, with the one that counts first.
        place: the visit's, among the patient's.
        cluster: a number for the patient, from 0 and without gaps.
        verdicts: the readers', on any of those films.
        verdict: the one that counts, or ``unresolved``, or empty.
        is_knee: whether the model, a reader or the tags say that there is a knee.
        is_first: whether it is, or may be, a knee's first visit.
    """

    films: Sequence[StudyKnee]
    place: Place
    cluster: int
    verdicts: Verdicts
    verdict: str
    is_knee: bool = False
    is_first: bool = False

    @property
    def knee(self) -> StudyKnee:
        """On the film that counts."""
        return self.films[0]

    @property
    def retakes(self) -> list[StudyKnee]:
        """Its other films that show it. A table's grade proves none, since that goes to a visit's other views too."""
        return [it for it in self.films[1:] if replace(it, labels={}).is_shown]

    @property
    def label(self) -> str:
        """The visit's, if it has one."""
        film = self.knee.film
        return self.knee.visit if self.knee.visit != film.date else "" if film.is_labelled else film.label

    @property
    def reader_grade(self) -> int | None:
        """The verdict, if it is a grade."""
        return int(self.verdict) if self.verdict.isdigit() else None

    @property
    def is_rejected(self) -> bool:
        """Whether the readers call it replaced or unreadable."""
        return self.verdict in ("replaced", "unreadable")

    @property
    def answer(self) -> KneeRecord:
        """What the model made of it, which is nothing if the readers reject it."""
        return _NO_ANSWER if self.is_rejected else self.knee.record

    @property
    def is_graded(self) -> bool:
        """Whether the model graded it without a reader's help, and no reader rejects it."""
        return self.knee.is_graded and not self.is_rejected

    @property
    def model_grade(self) -> int | None:
        """The model's, whatever the readers say."""
        return self.knee.record.grade

    @property
    def grade(self) -> int | None:
        """The readers', or the model's if nobody read it."""
        return self.reader_grade if self.verdict else self.model_grade

    @property
    def grade_source(self) -> str:
        """``reader``, ``model`` or empty."""
        return "" if self.grade is None else "reader" if self.verdict else "model"

    @property
    def width_source(self) -> str:
        """``reader`` if one has moved or rejected any of its calipers, else ``model``; empty if it has none."""
        if not self.is_rejected and any(it.action != MARKER for it in self.knee.calipers):
            return "reader"
        return "model" if calipers_of(self.answer) else ""

    @property
    def status(self) -> str:
        """``graded``, or why not."""
        if self.grade is not None:
            return "graded"
        code = self.knee.record.reason_code
        refusal = "replaced" if code == ReasonCode.REPLACED else "not_found" if code in _NOT_FOUND else "refused"
        return self.verdict or refusal

    @property
    def is_discordant(self) -> bool | None:
        """Whether the model and the readers are two grades apart or more, if both gave one."""
        if self.model_grade is None or self.reader_grade is None:
            return None
        return abs(self.model_grade - self.reader_grade) >= 2


def knee_visits(study: Study) -> list[KneeVisit]:
    """By patient, side and visit, without the excluded files."""
    knees = [knee for knee in study.knees if not knee.exclusion]
    by_visit: dict[tuple[object, ...], list[StudyKnee]] = defaultdict(list)
    for knee in knees:
        by_visit[knee.film.patient, knee.visit, knee.side or knee].append(knee)
    places = order_visits(knees)

    def order(films: list[StudyKnee]) -> tuple[str, str, Place, Path]:
        film = films[0].film
        return film.patient, films[0].side, places[film.patient, films[0].visit], film.path

    visits = []
    clusters: dict[str, int] = {}
    for films in sorted(by_visit.values(), key=order):
        films = sorted(films, key=_merit, reverse=True) if len(films) > 1 else films
        film, verdicts = films[0].film, across_films([it.verdicts for it in films])
        # Copies of one image that tell no patient are still no more than one patient's evidence.
        owner = (film.patient_source == OWN_PATIENT and (film.record.pixels or film.record.digest)) or film.patient
        cluster = clusters.setdefault(owner, len(clusters))
        visits.append(KneeVisit(films, order(films)[2], cluster, verdicts, verdict_that_counts(verdicts)))
    return [it for _, own in groupby(visits, lambda it: it.knee.film.patient) for it in _counted(list(own))]


def across_films(verdicts: Iterable[Verdicts]) -> dict[str, str]:
    """A knee's verdicts, from those on each of its films, of which the first counts most.

    A reading of a retake is of the same knee, but an unreadable retake says nothing of the film that counts.
    """
    first, *retakes = verdicts
    return {reader: it for said in reversed(retakes) for reader, it in readable(said).items()} | dict(first)


def _merit(it: StudyKnee) -> tuple[object, ...]:
    """The last one taken counts, of those that the model could grade and no reader rejected. Grades play no part."""
    record, film = it.record, it.film
    is_whole = bool(record.box) and not (record.reason or it.is_drawn)
    use = is_whole, it.is_drawn, record.reason_code == ReasonCode.REPLACED, bool(record.box)
    return verdict_that_counts(it.verdicts) != "unreadable", *use, film.date, film.tags.time, film.path


def _counted(visits: list[KneeVisit]) -> Iterator[KneeVisit]:
    """One patient's, with those marked that are knees, and each knee's first.

    A knee of unknown side may be one that another visit shows, so a patient has no more knees than are proven.
    """
    knees: list[KneeVisit] = []
    most = 0
    for _, group in groupby(sorted(visits, key=lambda it: (it.place, not it.knee.side)), lambda it: it.place):
        together = list(group)
        seen = [it for it in together if any(film.is_shown for film in it.films)]
        told = [it for it in together if it not in seen and _is_told(it)]
        # Beside a knee's frontal film, one without a side may be its other view; a patient has only two knees.
        seen += [it for it in told if it.knee.side]
        seen += [it for it in told if not it.knee.side][: max(2 - len(seen), 0)]
        knees += seen
        most = max(most, len(seen))
    if {"R", "L"} <= {it.knee.side for it in knees}:
        most = 2
    first: list[KneeVisit] = []
    for it in knees:
        if len(first) < most and it.knee.side not in {other.knee.side for other in first} - {""}:
            first.append(it)
    for it in visits:
        earlier = [other for other in first if other.place < it.place]
        may_be_first = (
            it not in knees and len(earlier) < 2 and it.knee.side not in {other.knee.side for other in earlier} - {""}
        )
        yield replace(it, is_knee=it in knees, is_first=it in first or may_be_first)


def _is_told(visit: KneeVisit) -> bool:
    """Whether the tags call a film a knee's."""
    return any(it.film.tags.body_part == "knee" for it in visit.films)
