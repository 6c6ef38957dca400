"""A study's knees, each once at each visit: which film counts, and whose grade."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from monai_siamgap.errors import ReasonCode
from monai_siamgap.labels.readers import verdict_that_counts
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.study.knees import OWN_PATIENT, StudyKnee
from monai_siamgap.study.loading import Study
from monai_siamgap.study.origins import current_tags
from monai_siamgap.study.timeline import Place, order_visits
from monai_siamgap.study.verdicts import readable

_NO_RADIOGRAPH = {ReasonCode.ARCHIVE, ReasonCode.UNSUPPORTED}
_NOT_FOUND = {ReasonCode.NO_KNEE, ReasonCode.SECOND_KNEE}
_NO_ANSWER = KneeRecord()


@dataclass(frozen=True, eq=False, slots=True)
class KneeVisit:
    """One patient's knee at one visit.

    Attributes:
        knee: on the film that counts.
        films: how many show it at this visit.
        place: the visit's, among the patient's.
        cluster: a number for the patient, from 0 and without gaps.
        verdicts: the readers', on any of those films.
        verdict: the one that counts, if any.
        reader_grade: the same, if it is a grade.
        random_grade: the readers' grade, if it counts as a random sample.
    """

    knee: StudyKnee
    films: int
    place: Place
    cluster: int
    verdicts: Mapping[str, str]
    verdict: str
    reader_grade: int | None
    random_grade: int | None

    @property
    def is_rejected(self) -> bool:
        """Whether the readers call it replaced or unreadable."""
        return bool(self.verdict) and self.reader_grade is None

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
        """The readers', or else the model's."""
        return self.reader_grade if self.verdict else self.model_grade

    @property
    def grade_source(self) -> str:
        """``reader``, ``model`` or empty."""
        return "" if self.grade is None else "reader" if self.verdict else "model"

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
    """By patient, side and visit. Other views and other kinds of file are left out, and so are retakes."""
    knees = frontal_knees(study.knees)
    by_visit: dict[tuple[object, ...], list[StudyKnee]] = defaultdict(list)
    for knee in knees:
        by_visit[knee.film.patient, knee.visit, knee.side or knee].append(knee)
    places = order_visits(knees)

    def place(knee: StudyKnee) -> Place:
        return places[knee.film.patient, knee.visit]

    visits = []
    clusters: dict[str, int] = {}
    for films in sorted(by_visit.values(), key=lambda it: (it[0].film.patient, it[0].side, place(it[0]))):
        knee = _film_that_counts(study, films)
        # Copies of one file that tell no patient are still no more than one patient's evidence.
        owner = (knee.film.patient_source == OWN_PATIENT and knee.film.record.digest) or knee.film.patient
        visits.append(_knee_visit(knee, films, place(knee), clusters.setdefault(owner, len(clusters))))
    return visits


def frontal_knees(rows: list[StudyKnee]) -> list[StudyKnee]:
    """Without other views and other kinds of file.

    A film without a knee is another view if a film of that visit shows the knee, or, lacking a side, if there is any.
    """
    shown = {(it.film.patient, it.visit, it.side) for it in rows if it.is_knee}

    def is_other(it: StudyKnee) -> bool:
        code, is_shown = it.record.reason_code, (it.film.patient, it.visit, it.side) in shown
        return it.is_ruled_out or code in _NO_RADIOGRAPH or (code == ReasonCode.NO_KNEE and is_shown)

    films = [it for it in rows if it.is_knee or not is_other(it)]
    certain = {it for it in films if it.is_knee or it.side or len(it.film.record.knees) > 1}
    seen, kept = Counter((it.film.patient, it.visit) for it in certain), []
    for it in films:
        if it in certain or not seen[it.film.patient, it.visit]:
            seen[it.film.patient, it.visit] += 1
            kept.append(it)
    return kept


def _film_that_counts(study: Study, films: list[StudyKnee]) -> StudyKnee:
    """The last one taken, of those that the model graded and no reader rejected. Grades play no part."""

    def use(it: StudyKnee) -> tuple[bool, ...]:
        is_rejected, record = verdict_that_counts(it.verdicts) == "unreadable", it.record
        return not is_rejected, it.is_graded, it.is_drawn, record.reason_code == ReasonCode.REPLACED, bool(record.box)

    def taken(it: StudyKnee) -> tuple[str, str]:
        return it.film.date, current_tags(it.film.record, it.film.path, study.results).time

    if len(films) == 1:
        return films[0]
    best = max(map(use, films))
    return max(reversed([it for it in films if use(it) == best]), key=taken)


def _knee_visit(knee: StudyKnee, films: list[StudyKnee], place: Place, cluster: int) -> KneeVisit:
    # A reading of a retake is of the same knee, but an unreadable retake says nothing of the film that counts.
    verdicts = {name: it for other in films for name, it in readable(other.verdicts).items()} | dict(knee.verdicts)
    verdict, random = verdict_that_counts(verdicts), verdict_that_counts(knee.random)
    reader_grade = int(verdict) if verdict.isdigit() else None
    random_grade = int(random) if random.isdigit() and reader_grade is not None else None
    return KneeVisit(
        knee, len({it.film for it in films}), place, cluster, verdicts, verdict, reader_grade, random_grade
    )
