"""How well two sets of grades of the same knees agree, with intervals that count patients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monai_siamgap.grades import KL_GRADES
from monai_siamgap.stats.bootstrap import bootstrap_draws
from monai_siamgap.stats.intervals import estimate, interval, proportion_limits, widened

_SIZE = len(KL_GRADES)
_STEPS = np.subtract.outer(KL_GRADES, KL_GRADES).T  # the column's grade minus the row's
_RANGES = {"quadratic_kappa": (-1, 1), "linear_kappa": (-1, 1), "bias": (-4, 4)}


def confusion(
    reference: np.ndarray, classes: np.ndarray, size: int = _SIZE, weights: np.ndarray | None = None
) -> np.ndarray:
    """Counts with a row for each reference class, and a column for each other class."""
    return np.bincount(reference * size + classes, weights, minlength=size**2).reshape(size, size)


def kappa(counts: np.ndarray, power: int = 2, grades: Sequence[int] = KL_GRADES) -> np.ndarray:
    """Cohen's weighted kappa of confusion matrices ``[..., C, C]``. NaN where all knees have one and the same grade."""
    weights = np.abs(np.subtract.outer(grades, grades)) ** power
    with np.errstate(invalid="ignore", divide="ignore"):
        by_chance = counts.sum(-1, keepdims=True) * counts.sum(-2, keepdims=True) / counts.sum((-1, -2), keepdims=True)
        return 1 - (counts * weights).sum((-1, -2)) / (by_chance * weights).sum((-1, -2))


def compare_grades(
    reference: np.ndarray, grades: np.ndarray, patients: np.ndarray, weights: np.ndarray | None = None
) -> dict[str, Any]:
    """The confusion matrix, and each metric that these knees define.

    A knee may stand once for each of its readers. The ``weights`` add up to the number of knees.
    """
    weights = np.ones(len(grades)) if weights is None else weights
    patients = np.unique(patients, return_inverse=True)[1]
    counts = confusion(reference, grades, weights=weights)
    drawn = _scores(_resampled(reference, grades, patients, weights))
    found: dict[str, Any] = {"knees": round(weights.sum()), "patients": int(patients.max()) + 1}
    for name, value in _scores(counts).items():
        if np.isfinite(value):
            bootstrap = interval(float(value), drawn[name][np.isfinite(drawn[name])].tolist())
            found[name] = widened(bootstrap, found["patients"], *_RANGES[name])
    has_oa, everyone = reference >= 2, np.ones(len(grades), bool)
    for name, hits, among in (
        ("exact", grades == reference, everyone),
        ("within_one", np.abs(grades - reference) <= 1, everyone),
        ("sensitivity", grades >= 2, has_oa),
        ("specificity", grades < 2, ~has_oa),
    ):
        if among.any():
            limits = proportion_limits(hits[among], patients[among], weights[among])
            found[name] = estimate(np.average(hits[among], weights=weights[among]), *limits)
    return found | {"confusion": [[it if it % 1 else int(it) for it in row] for row in counts.round(2).tolist()]}


def _scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    bias = (counts * _STEPS).sum((-1, -2)) / counts.sum((-1, -2))
    return {"quadratic_kappa": kappa(counts), "linear_kappa": kappa(counts, 1), "bias": bias}


def _resampled(reference: np.ndarray, grades: np.ndarray, patients: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The confusion matrices of seeded bootstrap samples. Patients with the same matrix are drawn as one kind."""
    count = patients.max() + 1
    own = (
        np.bincount((patients * _SIZE + reference) * _SIZE + grades, weights, count * _SIZE**2)
        .reshape(count, -1)
        .round(9)
    )
    kinds, sizes = np.unique(own, axis=0, return_counts=True)
    draws = np.array(list(bootstrap_draws(sizes)))
    return (draws @ kinds.astype(float)).reshape(-1, _SIZE, _SIZE)
