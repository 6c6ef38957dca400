"""How well a model grades labelled knees, with intervals that count patients."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, softmax
from scipy.stats import rankdata
from sklearn.model_selection import GroupKFold

from monai_siamgap.networks.grading import with_slips
from monai_siamgap.records.ids import identity
from monai_siamgap.stats.agreement import confusion, kappa
from monai_siamgap.stats.bootstrap import resampled_knees
from monai_siamgap.stats.intervals import estimate, interval, proportion_limits, widened

CALIBRATION_BINS = 10
KNEES_TO_CALIBRATE = 200


class _Question(NamedTuple):
    """A yes-or-no question: for each knee that it is asked of, the true answer, the model's score and the patient."""

    truth: np.ndarray
    score: np.ndarray
    patients: np.ndarray

    @property
    def right(self) -> np.ndarray:
        return (self.score > 0.5) == self.truth

    @property
    def fewest_patients(self) -> int:
        """How many patients the rarer answer has."""
        return min(len(set(self.patients[self.truth == answer])) for answer in (True, False))

    def metrics(self) -> dict[str, Any]:
        truth, right = self.truth, self.right
        hits, positives, negatives = right[truth].sum(), truth.sum(), (~truth).sum()
        sensitivity, specificity = hits / positives, right[~truth].sum() / negatives
        return {
            "accuracy": right.sum() / (positives + negatives),
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "f1": 2 * hits / (2 * hits + (~right).sum()) if positives else np.nan,
            "sensitivity": sensitivity,
            "specificity": specificity,
            "auc": (rankdata(self.score)[truth].sum() - positives * (positives + 1) / 2) / (positives * negatives),
        }


_NOT_ASKED = _Question(np.empty(0, bool), np.empty(0), np.empty(0, int))


@dataclass(frozen=True)
class Predictions:
    """A model's logits for labelled knees.

    The metrics are computed with NumPy, and tested against scikit-learn, whose input checks would make the
    bootstrap take minutes.

    Attributes:
        logits: ``[N, C]``.
        labels: ``[N]``, the true class.
        patients: ``[N]``, a number for each knee's patient.
        grades: the KL grade of each class.
    """

    logits: np.ndarray
    labels: np.ndarray
    patients: np.ndarray
    grades: list[int]

    @classmethod
    def of(cls, logits: torch.Tensor, records: Sequence[dict[str, Any]], grades: list[int]) -> Self:
        """From a network's output and the records that :meth:`LabelledDataset.records` gave."""
        patients = np.unique([identity(record["patient"]) for record in records], return_inverse=True)[1]
        return cls(logits.double().numpy(), np.array([record["label"] for record in records]), patients, grades)

    def __getitem__(self, knees: np.ndarray) -> Self:
        return replace(self, logits=self.logits[knees], labels=self.labels[knees], patients=self.patients[knees])

    @property
    def probabilities(self) -> np.ndarray:
        """``[N, C]``."""
        return softmax(self.logits, 1)

    @property
    def losses(self) -> np.ndarray:
        """Each knee's log-loss."""
        return -log_softmax(self.logits, 1)[np.arange(len(self.labels)), self.labels]

    @property
    def confusion(self) -> np.ndarray:
        """Counts with a row for each true class and a column for each predicted one."""
        return confusion(self.labels, self.logits.argmax(1), len(self.grades))

    def early_oa(self) -> tuple[np.ndarray, np.ndarray]:
        """For the KL-0 and KL-2 knees: whether each is KL-2, and its ``p_early_oa``. Empty without these classes."""
        return self._early_oa()[:2]

    def _early_oa(self) -> _Question:
        if not {0, 2} <= set(self.grades):
            return _NOT_ASKED
        healthy, early = self.grades.index(0), self.grades.index(2)
        knees = (self.labels == healthy) | (self.labels == early)
        score = expit(self.logits[knees, early] - self.logits[knees, healthy])
        return _Question(self.labels[knees] == early, score, self.patients[knees])

    def _oa(self) -> _Question:
        is_oa = np.array(self.grades) >= 2
        if is_oa.all() or not is_oa.any():
            return _NOT_ASKED
        return _Question(is_oa[self.labels], self.probabilities[:, is_oa].sum(1), self.patients)

    def reliability(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each filled tenth of confidence in the likeliest grade: knees, mean confidence, and share right."""
        confidence, right = self.probabilities.max(1), self.logits.argmax(1) == self.labels
        bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        knees = np.bincount(bins)
        filled = knees > 0
        means = [np.bincount(bins, values)[filled] / knees[filled] for values in (confidence, right)]
        return knees[filled], means[0], means[1]

    def metrics(self) -> dict[str, float]:
        """Every metric that these knees define."""
        return {name: float(value) for name, value in self._all_metrics().items() if np.isfinite(value)}

    def missing_metrics(self) -> dict[str, str]:
        """Each metric of a model of these grades that these knees do not define, and why."""
        absent = [grade for label, grade in enumerate(self.grades) if label not in self.labels]
        below, above = [it for it in self.grades if it < 2], [it for it in self.grades if it >= 2]
        needs = {f"recall_kl{grade}": [[grade]] for grade in self.grades} | {"quadratic_kappa": [[it] for it in absent]}
        if {0, 2} <= set(self.grades):
            needs |= {f"early_oa_{name}": [[0], [2]] for name in ("accuracy", "balanced_accuracy", "auc")}
            needs |= {"early_oa_f1": [[2]], "early_oa_sensitivity": [[2]], "early_oa_specificity": [[0]]}
        if below and above:
            needs |= {"oa_sensitivity": [above], "oa_specificity": [below], "oa_auc": [below, above]}
        missing = {}
        for name, value in self._all_metrics().items():
            if name in needs and not np.isfinite(value):
                lacking = [grade for any_of in needs[name] if set(any_of) <= set(absent) for grade in any_of]
                missing[name] = f"no knee is labelled {' or '.join(f'KL-{grade}' for grade in lacking)}"
        return missing

    def _all_metrics(self) -> dict[str, Any]:
        counts, (knees, confidence, right) = self.confusion, self.reliability()
        gaps = np.abs(np.subtract.outer(self.grades, self.grades))
        with np.errstate(invalid="ignore", divide="ignore"):
            recalls = counts.diagonal() / counts.sum(1)
            oa = self._oa().metrics()
            metrics = {f"early_oa_{name}": value for name, value in self._early_oa().metrics().items()}
            metrics |= {f"oa_{name}": oa[name] for name in ("sensitivity", "specificity", "auc")}
            metrics |= {
                "accuracy": counts.trace() / counts.sum(),
                "mean_absolute_error": (counts * gaps).sum() / counts.sum(),
                "quadratic_kappa": kappa(counts, grades=self.grades),
                "log_loss": self.losses.mean(),
                "calibration_error": np.average(np.abs(confidence - right), weights=knees),
            }
        return metrics | {f"recall_kl{grade}": recall for grade, recall in zip(self.grades, recalls, strict=True)}

    def intervals(self) -> dict[str, dict[str, float]]:
        """Each metric's ``value``, and the ``low`` and ``high`` end of its 95 % interval."""
        drawn = defaultdict(list)
        for knees in resampled_knees(self.patients):
            for name, value in self[knees].metrics().items():
                drawn[name].append(value)
        proportions, ranges = self._proportions(), self._ranges()
        intervals = {}
        for name, value in self.metrics().items():
            if name in proportions:
                low, high = proportion_limits(*proportions[name])
                if name.endswith("_f1"):
                    low, high = 2 * low / (1 + low), 2 * high / (1 + high)
                intervals[name] = estimate(value, low, high)
            else:
                intervals[name] = widened(interval(value, drawn[name]), *ranges[name])
        return intervals

    def differences(self, other: Self) -> dict[str, dict[str, float]]:
        """Each metric minus another model's on the same knees, with an interval from the same bootstrap samples."""

        def gaps(knees: np.ndarray) -> dict[str, float]:
            ours, theirs = self[knees].metrics(), other[knees].metrics()
            return {name: ours[name] - theirs[name] for name in ours if name in theirs}

        drawn = list(map(gaps, resampled_knees(self.patients)))
        found = gaps(np.arange(len(self.labels)))
        return {name: interval(gap, [it[name] for it in drawn if name in it]) for name, gap in found.items()}

    def _proportions(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each metric that is a share of some knees: which of them are hits, and their patients."""
        right = self.logits.argmax(1) == self.labels
        shares = {"accuracy": (right, self.patients)}
        for label, grade in enumerate(self.grades):
            shares[f"recall_kl{grade}"] = right[self.labels == label], self.patients[self.labels == label]
        for prefix, it in (("early_oa", self._early_oa()), ("oa", self._oa())):
            # F1 is 2J / (1 + J), where J is the share of hits among the knees that are positive or called so.
            among = {"accuracy": np.ones_like(it.truth), "f1": it.truth | ~it.right}
            for name, knees in (among | {"sensitivity": it.truth, "specificity": ~it.truth}).items():
                shares[f"{prefix}_{name}"] = it.right[knees], it.patients[knees]
        return shares

    def _ranges(self) -> dict[str, tuple[int, float, float]]:
        """For each other metric: the patients that it rests on, and the least and the most that it can be."""
        patients, early = len(set(self.patients)), self._early_oa().fewest_patients
        return {
            "early_oa_balanced_accuracy": (early, 0, 1),
            "early_oa_auc": (early, 0, 1),
            "oa_auc": (self._oa().fewest_patients, 0, 1),
            "mean_absolute_error": (patients, 0, max(self.grades) - min(self.grades)),
            "quadratic_kappa": (patients, -1, 1),
            # It has no upper bound, so a blind guess's loss on top of the worst knee's stands in for one.
            "log_loss": (patients, 0, self.losses.max() + np.log(len(self.grades))),
            "calibration_error": (patients, 0, 1),
        }

    def tempered(self, temperature: float | np.ndarray, log_prior: np.ndarray, slip: float = 0.0) -> Self:
        """What :class:`Calibration` gives at a temperature and a slip, if it gave these logits at 1 and 0."""
        logits = torch.from_numpy((self.logits - log_prior) / temperature + log_prior)
        return replace(self, logits=with_slips(logits, torch.tensor(slip)).numpy())

    def best_temperature(self, log_prior: np.ndarray, slip: float = 0.0) -> float:
        """The temperature of least log-loss. A few knees may make a model less sure, but never surer."""
        bounds = (0.5 if len(self.labels) >= KNEES_TO_CALIBRATE else 1.0, 10.0)
        return float(minimize_scalar(lambda it: self.tempered(it, log_prior, slip).losses.mean(), bounds=bounds).x)

    def cross_calibrated(self, log_prior: np.ndarray, slip: float = 0.0) -> Self:
        """Each fifth of the patients at the temperature fitted to the others."""
        temperatures = np.ones((len(self.labels), 1))
        if (patients := len(set(self.patients))) > 1:
            for others, fold in GroupKFold(min(5, patients)).split(self.logits, groups=self.patients):
                temperatures[fold] = self[others].best_temperature(log_prior, slip)
        return self.tempered(temperatures, log_prior, slip)
