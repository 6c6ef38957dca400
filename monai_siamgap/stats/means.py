"""Means and yearly rates of groups of knees, with 95 % intervals that count a patient's knees as related."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from monai_siamgap.stats.intervals import TAIL, estimate

Estimate = dict[str, float]


class GroupMeans:
    """A linear model with a mean for each group, by statsmodels' weighted least squares.

    Its standard errors are cluster-robust, with the residuals that leaving out each patient would give (CR3). The
    degrees of freedom follow the effective number of patients, and Welch's rule for a difference.

    Args:
        values, patients: ``[N]``. A patient may have knees in several groups.
        groups: ``[N]``, numbers from 0; by default all are in group 0.
        weights: ``[N]``; by default equal.
    """

    def __init__(
        self,
        values: np.ndarray,
        patients: np.ndarray,
        groups: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        from statsmodels.regression.linear_model import WLS  # a study without visits should not wait for it
        from statsmodels.stats.sandwich_covariance import cov_cluster

        present, place = np.unique(np.zeros(len(values), int) if groups is None else groups, return_inverse=True)
        patients, weights = (
            np.unique(patients, return_inverse=True)[1],
            np.ones(len(values)) if weights is None else weights,
        )
        shares = np.zeros((patients.max() + 1, len(present)))
        np.add.at(shares, (patients, place), weights / np.bincount(place, weights)[place])
        self._places = {int(group): at for at, group in enumerate(present) if np.count_nonzero(shares[:, at]) > 1}
        if not self._places:
            return
        fit = WLS(values, np.eye(len(present))[place], weights).fit()
        self._means, self._sizes = fit.params, 1 / np.square(shares).sum(0)
        scale = np.sqrt(1 - 1 / self._sizes)[place] / np.maximum(1 - shares[patients, place], 1e-9)
        scores = fit.model.wexog * (fit.wresid * scale)[:, None]
        self._covariance = np.atleast_2d(cov_cluster((scores, fit.normalized_cov_params), patients, False))

    def mean(self, group: int = 0) -> Estimate | None:
        """None for fewer than two patients, who show nothing of how patients differ."""
        return self._contrast({group: 1})

    def difference(self, group: int, reference: int) -> Estimate | None:
        """A group's mean less another's."""
        return self._contrast({group: 1, reference: -1})

    def _contrast(self, signs: dict[int, int]) -> Estimate | None:
        if not signs.keys() <= self._places.keys():
            return None
        places, contrast = [self._places[group] for group in signs], np.array(list(signs.values()))
        covariance = self._covariance[np.ix_(places, places)]
        own = np.diag(covariance) + 1e-30
        freedom = max(own.sum() ** 2 / (own**2 / (self._sizes[places] - 1)).sum(), 1)
        value, error = contrast @ self._means[places], np.sqrt(max(contrast @ covariance @ contrast, 0))
        margin = stdtrit(freedom, 1 - TAIL) * error
        return estimate(value, value - margin, value + margin)


def slope(times: Sequence[float], values: Sequence[float]) -> tuple[float, float]:
    """One knee's least-squares slope, and its weight; 0 if no time has passed.

    The weighted mean of such slopes is that of a regression on time with an intercept for each knee. A short
    follow-up, whose slope is mostly noise, counts for little.
    """
    middle = sum(times) / len(times)
    weight = sum((time - middle) ** 2 for time in times)
    return (
        (sum((time - middle) * it for time, it in zip(times, values, strict=True)) / weight, weight)
        if weight
        else (0, 0)
    )


def standardised_mean(values: np.ndarray, patients: np.ndarray, weights: np.ndarray) -> Estimate | None:
    """The mean over the standard deviation, with an interval by the delta method; None if either cannot be told."""
    if len(set(patients)) < 3 or (spread := float(np.sqrt(np.cov(values, aweights=weights)))) < 1e-9:
        return None
    ratio = np.average(values, weights=weights) / spread
    scores = values / spread - ratio
    influences = scores - ratio / 2 * (scores**2 - np.average(scores**2, weights=weights))
    return GroupMeans(ratio + influences, patients, weights=weights).mean()
