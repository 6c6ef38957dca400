"""From files to knees: how many there are of each, and why any were left out."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from monai_siamgap.grades import KL_GRADES
from monai_siamgap.labels.calipers import MARKER, MOVED, REJECTED
from monai_siamgap.labels.draws import can_be_shown
from monai_siamgap.labels.readers import is_adjudicator
from monai_siamgap.records.knees import SideSource
from monai_siamgap.records.patients import shared_id
from monai_siamgap.study.knee_visits import KneeVisit
from monai_siamgap.study.knees import EXCLUSIONS, OWN_PATIENT, StudyFilm, StudyKnee
from monai_siamgap.study.loading import Study
from monai_siamgap.study.sampling import RandomSample

LEFT_OUT = {
    "not_images": "Programs, settings and text",
    "unreadable_files": "Files that could not be read",
    **EXCLUSIONS,
    "no_knee_found": "No knee found, and none in the tags",
    "further_films": "No knee found, beside that knee's film",
}
"""Why a file does not count as a knee's, with the words for it."""

WITHOUT_GRADE = {
    "replaced": "Replaced",
    "not_found": "No frontal knee found",
    "refused": "Cut off, too small or damaged",
    "unreadable": "Unreadable to the readers",
    "unresolved": "Readers disagree",
}
"""Each status of a knee-visit that has no grade, with the words for it."""


def counts_of(study: Study, visits: Sequence[KneeVisit], sample: RandomSample, not_images: int) -> dict[str, Any]:
    """``counts`` of ``summary.json``. Files less ``files_left_out`` are films, and so on down to those with knees."""
    knees, first = [it for it in visits if it.is_knee], [it for it in visits if it.is_knee and it.is_first]
    reasons = films_left_out(study, visits)
    left_out = Counter(reasons.values())
    of_files = {"not_images": not_images} | {it: left_out.pop(it, 0) for it in ("not_radiographs", "unreadable_files")}
    films = [it.knee.film for it in knees]
    patients = {film.patient: film.patient_source for film in films}
    return {
        "files": len(study.films) + not_images,
        "files_left_out": of_files,
        "films": len(study.films) + not_images - sum(of_files.values()),
        "films_left_out": {it: left_out[it] for it in LEFT_OUT if it not in of_files},
        "films_with_knees": len(study.films) - len(reasons),
        "retakes": sum(len(it.retakes) for it in knees),
        "knee_visits": len(knees),
        "knees": len(first),
        "patients": len(patients),
        "visits": len({(it.knee.film.patient, it.place) for it in knees}),
        "own_patients": sum(source == OWN_PATIENT for source in patients.values()),
        "pseudonyms": sum(source == "pseudonym" for source in patients.values()),
        "split_ids": _split_ids(study.films),
        "joined_ids": _joined_ids(study.films),
        "replaced_but_graded": sum(it.verdict == "replaced" and it.knee.is_graded for it in knees),
        "without_side": sum(not it.knee.side and it.grade is not None for it in knees),
        "doubtful_sides": sum(it.knee.record.side_source == SideSource.IN_DOUBT for it in knees),
        "side_conflicts": sum(it.knee.record.side_conflict for it in knees),
        "unordered": sum(not it.place.is_known for it in knees),
        "by_status": dict(sorted(Counter(it.status for it in knees).items())),
        "by_source": dict(sorted(Counter(it.grade_source for it in knees if it.grade is not None).items())),
        "by_grade": [sum(it.grade == grade for it in first) for grade in KL_GRADES],
        "by_model_grade": [sum(it.is_graded and it.model_grade == grade for it in first) for grade in KL_GRADES],
        "read": sum(bool(it.verdicts) for it in knees),
        "sampled": sum(it.is_knee for it in sample.knees),
        "by_median": sum(map(_is_by_median, knees)),
        "adjudicated": sum(any(map(is_adjudicator, it.verdicts)) for it in knees),
        "calipers": {
            action: sum(not it.is_rejected and any(line.action == action for line in it.knee.calipers) for it in knees)
            for action in (MOVED, REJECTED, MARKER)
        },
        "labels": sum(bool(row.verdicts) for row in study.table.rows),
        "unmatched_labels": len(study.unmatched),
        "lost_readings": study.lost_readings,
    }


def films_left_out(study: Study, visits: Sequence[KneeVisit]) -> dict[StudyFilm, str]:
    """The files that count as no knee's, each with its key of ``LEFT_OUT``."""
    showing = {knee.film for it in visits if it.is_knee for knee in (it.knee, *it.retakes)}
    further = {knee for it in visits if it.is_knee for knee in it.films}

    def why(knee: StudyKnee) -> str:
        without_knee = "further_films" if knee in further or knee.film.tags.body_part == "knee" else "no_knee_found"
        return knee.exclusion or (without_knee if can_be_shown(knee.record) else "unreadable_files")

    return {knee.film: why(knee) for knee in study.knees if knee.film not in showing}


def _is_by_median(visit: KneeVisit) -> bool:
    differ = len({it for it in visit.verdicts.values() if it.isdigit()}) > 1
    return differ and visit.reader_grade is not None and not any(map(is_adjudicator, visit.verdicts))


def _joined_ids(films: Sequence[StudyFilm]) -> int:
    """How many Patient IDs a table has given to one patient together with another."""
    stated = {(film.patient, film.tags.patient) for film in films if film.tags.patient}
    return sum(count for count in Counter(patient for patient, _ in stated).values() if count > 1)


def _split_ids(films: Sequence[StudyFilm]) -> int:
    people = {film.patient for film in films if film.patient_source != OWN_PATIENT}
    return sum(count > 1 for count in Counter(map(shared_id, people)).values())
