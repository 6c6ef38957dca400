"""Whether some knees look like a random sample of a cohort."""

import numpy as np
from scipy.special import ndtr


def selection_p_value(scores: np.ndarray, is_chosen: np.ndarray, patients: np.ndarray) -> float:
    """How likely a random sample of knees, or of patients, is to have scores so high, so low or so extreme.

    It joins the rank tests of Wilcoxon and of Ansari and Bradley by Bonferroni's rule.
    """
    _, places, ties = np.unique(scores, return_inverse=True, return_counts=True)
    ranks, share = (ties.cumsum() - ties / 2)[places], is_chosen.mean()
    least = 1.0
    for values in (ranks, np.abs(ranks - ranks.mean())):
        values = values - values.mean()
        variance = share * (1 - share) * max((values**2).sum(), (np.bincount(patients, values) ** 2).sum())
        if variance > 1e-9:
            least = min(least, 4 * ndtr(-abs(values[is_chosen].sum()) / np.sqrt(variance)))
    return float(least)
