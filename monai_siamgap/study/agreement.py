"""How well two sets of grades of the same knees agree, with intervals that count patients."""

from collections import defaultdict
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from monai_siamgap.grades import KL_GRADES
from monai_siamgap.labels.readers import is_consensus
from monai_siamgap.stats.intervals import estimate, interval, proportion_limits, widened
from monai_siamgap.stats.prevalence import FEWEST_READINGS
from monai_siamgap.training.metrics import RESAMPLES

_SIZE = len(KL_GRADES)
_STEPS = np.subtract.outer(KL_GRADES, KL_GRADES).T  # the column's grade minus the row's
_RANGES = {"quadratic_kappa": (-1, 1), "linear_kappa": (-1, 1), "bias": (-4, 4)}


def confusion(reference: np.ndarray, grades: np.ndarray) -> np.ndarray:
    """Counts with a row for each reference grade, and a column for each other grade."""
    return np.bincount(reference * _SIZE + grades, minlength=_SIZE**2).reshape(_SIZE, _SIZE)


def kappa(counts: np.ndarray, power: int = 2) -> np.ndarray:
    """Cohen's weighted kappa of confusion matrices ``[..., 5, 5]``. NaN where all knees have one and the same grade."""
    weights = np.abs(_STEPS) ** power
    by_chance = counts.sum(-1, keepdims=True) * counts.sum(-2, keepdims=True) / counts.sum((-1, -2), keepdims=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        return 1 - (counts * weights).sum((-1, -2)) / (by_chance * weights).sum((-1, -2))


def compare_grades(reference: np.ndarray, grades: np.ndarray, patients: np.ndarray) -> dict[str, Any]:
    """The confusion matrix, and each metric that these knees define."""
    patients = np.unique(patients, return_inverse=True)[1]
    counts, drawn = confusion(reference, grades), _scores(_resampled(reference, grades, patients))
    found: dict[str, Any] = {"knees": len(grades), "patients": int(patients.max()) + 1}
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
            found[name] = estimate(hits[among].mean(), *proportion_limits(hits[among], patients[among]))
    return found | {"confusion": counts.tolist()}


def agreement(table: pd.DataFrame) -> dict[str, Any] | None:
    """The model against the readers, and the readers against each other; None without readers' grades.

    The random sample is used alone, unless it is tiny and other knees were read.
    """
    read, sampled = table[table.reader_grade.notna()], table[table.random_grade.notna()]
    if read.empty:
        return None
    is_random = len(sampled) >= min(FEWEST_READINGS, len(read))
    knees = sampled.assign(reader_grade=sampled.random_grade) if is_random else read
    verdicts = [it.random for it in knees.observation] if is_random else list(knees.verdicts)
    found: dict[str, Any] = {"sample": "random" if is_random else "selected", "knees": 0}
    if len(both := knees[knees.is_graded]):
        found |= compare_grades(*(both[it].to_numpy(int) for it in ("reader_grade", "model_grade", "cluster")))
    found["refusals_by_grade"] = [
        {"grade": int(grade), "read": len(of_grade), "refused": int((~of_grade.is_graded).sum())}
        for grade, of_grade in knees.groupby("reader_grade")
    ]
    discordant = read[read.discordant == 1]
    found["discordant"] = [
        {"row": int(index) + 1, "reader": int(reader), "model": int(model), "sampled": bool(was_sampled)}
        for index, reader, model, was_sampled in discordant[["reader_grade", "model_grade", "sampled"]].itertuples()
    ]
    found["by_reader"] = _pairs(
        [
            {"": str(model)} | of_knee if is_graded else {}
            for of_knee, model, is_graded in zip(verdicts, knees.model_grade, knees.is_graded, strict=True)
        ],
        knees.cluster,
        with_model=True,
    )
    # Two readers of one knee can be compared however it was chosen, but not beside the figures of a random sample.
    found["between_readers"] = _pairs(verdicts, knees.cluster) or _pairs(list(read.verdicts), read.cluster)
    found["between_readers_sample"] = found["sample"] if any(len(it) > 1 for it in verdicts) else "selected"
    return found


def _pairs(verdicts: list[dict[str, str]], patients: pd.Series, with_model: bool = False) -> list[dict[str, Any]]:
    """Kappa for each two readers with knees in common; or for each reader and the model, whose name is empty."""
    pairs = defaultdict(list)
    for of_knee, patient in zip(verdicts, patients, strict=True):
        grades = sorted((name, int(it)) for name, it in of_knee.items() if it.isdigit() and not is_consensus(name))
        for (one, first), (other, second) in combinations(grades, 2):
            if with_model != bool(one):
                pairs[(other,) if with_model else (one, other)].append((first, second, patient))
    found = {names: compare_grades(*np.array(knees).T) for names, knees in sorted(pairs.items())}
    kept = ("knees", "quadratic_kappa", "exact")
    return [{"readers": list(names)} | {it: of[it] for it in kept if it in of} for names, of in found.items()]


def _scores(counts: np.ndarray) -> dict[str, np.ndarray]:
    bias = (counts * _STEPS).sum((-1, -2)) / counts.sum((-1, -2))
    return {"quadratic_kappa": kappa(counts), "linear_kappa": kappa(counts, 1), "bias": bias}


def _resampled(reference: np.ndarray, grades: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """The confusion matrices of seeded bootstrap samples. Patients with the same matrix are drawn as one kind."""
    count = patients.max() + 1
    own = np.bincount((patients * _SIZE + reference) * _SIZE + grades, minlength=count * _SIZE**2).reshape(count, -1)
    kinds, sizes = np.unique(own, axis=0, return_counts=True)
    draws = np.random.default_rng(0).multinomial(count, sizes / count, RESAMPLES)
    return (draws @ kinds.astype(float)).reshape(-1, _SIZE, _SIZE)
