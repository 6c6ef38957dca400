"""How common each grade is on the readers' scale, from the model's probabilities and a random sample of readings."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from monai_siamgap.grades import KL_GRADES
from monai_siamgap.stats.intervals import clopper_pearson, estimate

FEWEST_READINGS = 10
Estimate = dict[str, float]


@dataclass(frozen=True)
class Sample:
    """A cohort's knees, of which a random sample may have been read.

    Attributes:
        probabilities: ``[N, 5]``, the model's; NaN for a knee that it refused.
        answers: ``[N, 5]``, the readers' share of each grade for each knee in the sample; NaN for the others.
        patients: ``[N]``, a number for each knee's patient.
        weights: ``[N]``, how many knees each one in the sample stands for; 0 for the others.
    """

    probabilities: np.ndarray
    answers: np.ndarray
    patients: np.ndarray
    weights: np.ndarray

    def prevalence(self, corrected: bool) -> tuple[Estimate, list[Estimate]]:
        """The share of knees with OA, and with each grade, among those that have a grade."""
        at_least = self._corrected if corrected else self._by_model
        inner, influences = zip(*map(at_least, KL_GRADES[1:]), strict=True)
        shares = np.r_[1, np.minimum.accumulate(np.clip(inner, 0, 1)), 0]
        influence = np.pad(np.array(influences), ((1, 1), (0, 0)))
        counted = self.weights if corrected else np.isfinite(self.probabilities[:, 0]).astype(float)
        by_grade = [
            self._estimate(shares[it] - shares[it + 1], influence[it] - influence[it + 1], counted) for it in KL_GRADES
        ]
        return self._estimate(shares[2], influence[2], counted), by_grade

    def _by_model(self, grade: int) -> tuple[float, np.ndarray]:
        """The mean probability of this grade or more, and each knee's influence on it."""
        scores = self.probabilities[:, grade:].sum(1)
        share = np.nanmean(scores)
        return share, np.nan_to_num(scores - share) / np.isfinite(scores).sum()

    def _corrected(self, grade: int) -> tuple[float, np.ndarray]:
        """The readers' share, corrected for sampling error with the model's predictions (PPI++, arXiv:2311.01453).

        The model's scores, centred on the whole cohort, have a mean of zero there whatever the model's bias. So their
        mean in the sample is the draw's own. Refused knees score zero, and count through their readings alone.
        """
        scores, is_read = self.probabilities[:, grade:].sum(1), self.weights > 0
        truth, weights = np.nan_to_num(self.answers[:, grade:].sum(1)), self.weights / self.weights.sum()
        is_graded = np.isfinite(scores)
        both = is_read & is_graded
        centred, weight = np.zeros(len(scores)), 0.0
        if both.sum() >= FEWEST_READINGS and 1e-9 < truth[both].mean() < 1 - 1e-9:
            odds = logit(scores.clip(1e-6, 1 - 1e-6))
            # At the readers' own threshold the scores tell most about their grades.
            shift = brentq(lambda it: expit(odds[both] + it).mean() - truth[both].mean(), -40, 40)
            scores = expit(odds[is_graded] + shift)
            centred[is_graded] = scores - scores.mean()
            if (spread := centred[is_read].var(ddof=1)) > 1e-12:
                weight = np.clip(np.cov(centred[is_read], truth[is_read])[0, 1] / spread, 0, 1)
        residuals = truth - weight * centred
        share = weights @ residuals
        in_cohort = weight * centred * weights[both].sum() / max(is_graded.sum(), 1)
        return share, weights * (residuals - share) + in_cohort

    def _estimate(self, share: float, influence: np.ndarray, counted: np.ndarray) -> Estimate:
        """Clopper and Pearson's interval on the effective sample size, as the patients' summed influences give it.

        One more patient, on whom the model is all wrong, keeps a few lucky readings from giving it no width.
        """
        sizes, knees = np.bincount(self.patients, counted / counted.sum()), counted.sum() ** 2 / (counted**2).sum()
        patients = np.count_nonzero(sizes)
        variance = (np.bincount(self.patients, influence) ** 2).sum() * patients / max(patients - 1, 1)
        size = (share * (1 - share) + 1 / knees) / (variance + (sizes**2).sum() / knees)
        return estimate(share, *clopper_pearson(share, size))
