"""Fitting an ordinal head to features, and cross-validating it."""

from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold

from monai_siamgap.measurements.learnt import OrdinalHead
from monai_siamgap.stats.agreement import confusion, kappa
from monai_siamgap.stats.bootstrap import resampled_knees
from monai_siamgap.stats.intervals import estimate, interval, proportion_limits, widened

FOLDS = 10
_PENALTIES = np.logspace(0.5, 5, 19)


def fit_head(features: np.ndarray, labels: np.ndarray) -> OrdinalHead:
    """Ridge regression on the levels' ranks, cut so that each level is as common as in the labels.

    The cuts are set on leave-one-out scores, which are shrunk as a new knee's will be. Rounding the scores would
    seldom give a rare level.
    """
    levels, ranks, counts = np.unique(labels, return_inverse=True, return_counts=True)
    features, spread = features.astype(float), features.std(0, dtype=float) + 1e-6
    ridge = RidgeCV(_PENALTIES).fit(features / spread, ranks)
    scores = _left_out_scores(features / spread, ranks, ridge.alpha_) - ridge.intercept_
    thresholds = np.quantile(scores, counts.cumsum()[:-1] / len(ranks))
    return OrdinalHead(levels.tolist(), (ridge.coef_ / spread).tolist(), thresholds.tolist())


def _left_out_scores(features: np.ndarray, ranks: np.ndarray, penalty: float) -> np.ndarray:
    basis, sizes, _ = np.linalg.svd(features - features.mean(0), full_matrices=False)
    shrink = sizes**2 / (sizes**2 + penalty)
    residuals = ranks - ranks.mean() - basis @ (shrink * (basis.T @ (ranks - ranks.mean())))
    return ranks - residuals / (1 - basis**2 @ shrink - 1 / len(ranks))


def cross_validate(features: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> dict[str, Any]:
    """The agreement of heads with the labels of patients that they were not fitted to."""
    found = np.zeros_like(labels)
    for fitted, held_out in GroupKFold(FOLDS).split(features, groups=patients):
        found[held_out] = fit_head(features[fitted], labels[fitted])(features[held_out])
    levels, patients = np.unique(labels), np.unique(patients, return_inverse=True)[1]
    truths, found = np.searchsorted(levels, labels), np.searchsorted(levels, found)

    def agreement(knees: np.ndarray | slice) -> float:
        return float(kappa(confusion(truths[knees], found[knees], len(levels)), grades=levels.tolist()))

    drawn = [it for it in map(agreement, resampled_knees(patients)) if np.isfinite(it)]
    return {
        "knees": len(labels),
        "patients": int(patients.max()) + 1,
        "quadratic_kappa": widened(interval(agreement(slice(None)), drawn), patients.max() + 1, -1, 1),
        "exact": estimate((truths == found).mean(), *proportion_limits(truths == found, patients)),
        "levels": levels.tolist(),
        "confusion": confusion(truths, found, len(levels)).tolist(),
    }
