"""Which knees must stay on one side of a split: a patient's, and copies of one image however they were saved."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.sparse.csgraph import connected_components
from tqdm import tqdm

from monai_siamgap.errors import Refusal
from monai_siamgap.radiographs import read_radiograph
from monai_siamgap.records.patients import shared_id
from monai_siamgap.results import ResultsFolder
from monai_siamgap.study.knees import StudyKnee

# Above any two patients' knees among 388 of the OAI's, and below nearly all altered copies among the external strips
_SAME_IMAGE = 0.69
SIDE, _SHIFTS = 64, range(-2, 3)


def related_groups(knees: Sequence[StudyKnee], results: ResultsFolder) -> tuple[np.ndarray, int]:
    """A number for each knee that related knees share, and how many knees' films are gone and could not be compared."""
    pictures = [_picture(knee, results) for knee in tqdm(knees, "Comparing images", leave=False, disable=None)]
    return groups_by_pictures(knees, pictures), sum(it is None for it in pictures)


def groups_by_pictures(knees: Sequence[StudyKnee], pictures: Sequence[np.ndarray | None]) -> np.ndarray:
    """Those numbers, given a picture ``[64, 64]`` of each knee that is to be compared with the others."""
    related, shown = np.zeros((len(knees),) * 2, bool), [at for at, it in enumerate(pictures) if it is not None]
    if shown:
        related[np.ix_(shown, shown)] = alike(np.array([pictures[at] for at in shown]))
    for names in (
        [shared_id(it.film.patient) for it in knees],
        [it.film.record.digest or it.film.record.key for it in knees],
    ):
        numbers = np.unique(names, return_inverse=True)[1]
        related |= numbers[:, None] == numbers
    return connected_components(related, directed=False)[1]


def alike(pictures: np.ndarray) -> np.ndarray:
    """``[N, N]``: whether two knees ``[N, 64, 64]`` show the same detail around the joint, mirrored or not."""
    detail = gaussian_filter(pictures, (0, 0.7, 0.7)) - gaussian_filter(pictures, (0, 1.5, 1.5))
    # With equal contrast everywhere, the joint's strong edges, which all knees share, count no more than the rest.
    detail /= np.sqrt(gaussian_filter(detail**2, (0, 2, 2)) + 1e-3 * detail.var((1, 2), keepdims=True) + 1e-12)
    middle, found = _joint(detail, 0, 0), np.zeros((len(pictures),) * 2, bool)
    for views, down, across in product((detail, detail[:, :, ::-1]), _SHIFTS, _SHIFTS):
        found |= np.abs(middle @ _joint(views, down, across).T) > _SAME_IMAGE
    return found | found.T


def _joint(detail: np.ndarray, down: int, across: int) -> np.ndarray:
    rows = detail[:, 18 + down : 50 + down, 6 + across : 58 + across].reshape(len(detail), -1)
    rows = rows - rows.mean(1, keepdims=True)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def _picture(knee: StudyKnee, results: ResultsFolder) -> np.ndarray | None:
    if (box := knee.record.box) and (path := results.find_film(knee.film.record)):
        with suppress(Refusal):
            film = read_radiograph(path)
            upright = film.turned(knee.film.record.turns - film.turns)
            return box.cut(upright.pixels, SIDE)
    return None
