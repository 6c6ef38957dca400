"""The labelled knees of a study, with their features."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from monai_siamgap.calibration.duplicates import SIDE, groups_by_pictures
from monai_siamgap.inference import Grader
from monai_siamgap.labels.readers import verdict_that_counts
from monai_siamgap.learning.levels import Levels
from monai_siamgap.measurements.learnt import features_of
from monai_siamgap.records.boxes import Box
from monai_siamgap.results import ResultsFolder
from monai_siamgap.study.knees import StudyKnee

logger = logging.getLogger(__name__)
_SAME_KNEE = 0.5
_OPPOSITE = {"medial": "lateral", "lateral": "medial"}


class Examples(NamedTuple):
    """Of one part: ``features`` ``[N, F]``, ``labels`` ``[N]``, and a number for each knee's ``patients``.

    ``opposite`` has the features of the other compartment; for the whole knee, its own.
    """

    features: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    opposite: np.ndarray


def labelled_knees(knees: Sequence[StudyKnee], levels: Levels) -> dict[StudyKnee, Mapping[str, int]]:
    """Each graded knee once at each visit, with its levels by part."""
    usable = [it for it in knees if it.is_graded and verdict_that_counts(it.readings) not in ("replaced", "unreadable")]
    _tell(
        sum(bool(it.labels) for it in knees) - sum(bool(it.labels) for it in usable),
        "the model or a reader refused them",
    )
    last = {(it.film.patient, it.visit, it.side or it): it for it in usable if it.labels}
    _tell(sum(bool(it.labels) for it in usable) - len(last), "a later film shows the same knee at the same visit")
    found = {knee: levels.of_knee(knee.labels) for knee in last.values()}
    for part, count in Counter(part for own in found.values() for part in own if own[part] is None).items():
        _tell(count, "their readers are divided" + f" on the {part} compartment" * bool(part))
    settled = {knee: {part: it for part, it in own.items() if it is not None} for knee, own in found.items()}
    return {knee: own for knee, own in settled.items() if own}


def examples_of(
    labelled: Mapping[StudyKnee, Mapping[str, int]], results: ResultsFolder, grader: Grader
) -> dict[str, Examples]:
    """By part. The films are read again, and go through the grader as they will when the finding is measured."""
    by_path: dict[Path | None, list[StudyKnee]] = defaultdict(list)
    for knee in labelled:
        by_path[results.find_film(knee.film.record)].append(knee)
    _tell(len(by_path.pop(None, ())), "their films have been moved or changed and need grading again")
    seen: list[StudyKnee] = []
    paths, pictures = list(filter(None, by_path)), []
    rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    for path, result in zip(
        paths, tqdm(grader.read(paths), "Reading", len(paths), unit="file", disable=None), strict=True
    ):
        for knee in by_path[path]:
            same = (
                it
                for it in result.findings
                if it.box and knee.record.box and it.box.overlap(knee.record.box) > _SAME_KNEE
            )
            if (found := next(same, None)) and found.crop is not None:
                for part, level in labelled[knee].items():
                    rows[part].append(
                        (len(seen), features_of(found, part), level, features_of(found, _OPPOSITE.get(part, part)))
                    )
                seen.append(knee)
                crop = found.crop[0].float().numpy()
                pictures.append(Box.whole(crop).cut(crop, SIDE))
    _tell(sum(map(len, by_path.values())) - len(seen), "this bundle does not grade them")
    _tell(
        len({at for own in rows.values() for at, features, *_ in own if features is None}), "their fibula is not clear"
    )
    groups = groups_by_pictures(seen, pictures) if seen else np.array([])
    examples = {}
    for part in sorted(rows, reverse=True):
        places, features, labels, opposite = ([it[at] for it in rows[part] if it[1] is not None] for at in range(4))
        examples[part] = Examples(np.array(features), np.array(labels), groups[places], np.array(opposite))
    return examples


def _tell(count: int, cause: str) -> None:
    if count:
        logger.warning("Labelled knees that are left out, since %s: %d.", cause, count)
