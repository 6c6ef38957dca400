"""The map from a model's probabilities to a site's readers: fitting it, and deciding whether it helps."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.stats import t as student
from sklearn.model_selection import GroupKFold

from monai_siamgap.networks.grading import to_site
from monai_siamgap.stats.agreement import confusion, kappa

FOLDS = 10
# How far a site is expected to move each parameter: the log of the severity's slope, its offset, the widths' common
# slope, and each width's offset. Only the offset is nearly free, so a hundred knees cannot bend the map far.
_SEVERITY_SLOPE, _SEVERITY_OFFSET, _WIDTH_SLOPE, _WIDTH_OFFSET = 0.3, 2.0, 0.3, 0.2
_CONFIDENCE = 0.95


def apply_map(site: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """What a network gives with a map, if it gave these probabilities without."""
    return to_site(_logits(probabilities), torch.from_numpy(site)).exp().numpy()


def compose(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The one map that does what two do in a row."""
    return np.stack([first[0] * second[0], first[1] * second[0] + second[1]])


def fit_map(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The likeliest map ``[2, C - 1]`` under a normal prior around the identity. ``labels`` are classes."""
    logits, truth, widths = _logits(probabilities), torch.tensor(labels), probabilities.shape[1] - 2
    shares = torch.from_numpy(np.ones(len(labels)) if weights is None else weights)
    prior = torch.tensor([_SEVERITY_SLOPE, _WIDTH_SLOPE, _SEVERITY_OFFSET] + [_WIDTH_OFFSET] * widths)

    def site(steps: torch.Tensor) -> torch.Tensor:
        values = steps * prior
        return torch.stack([torch.cat([values[:1].exp(), (1 + values[1:2]).expand(widths)]), values[2:]])

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        steps = torch.tensor(values, requires_grad=True)
        with torch.enable_grad():
            total = torch.nn.functional.nll_loss(to_site(logits, site(steps)), truth, reduction="none") @ shares
            total = total + steps.square().sum() / 2
            return total.item(), torch.autograd.grad(total, steps)[0].numpy()

    best = minimize(loss, np.zeros(len(prior)), jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * len(prior), tol=1e-6)
    return site(torch.from_numpy(best.x)).numpy()


@dataclass(frozen=True)
class Trial:
    """A map's cross-validation.

    Attributes:
        labels: ``[N]``, the readers' classes.
        groups: ``[N]``, a number that related knees share.
        weights: ``[N]``, which add up to the number of knees. A knee may stand once for each of its readers.
        before, after: ``[N, C]``, the probabilities without a map, and with one that was fitted to other groups.
    """

    labels: np.ndarray
    groups: np.ndarray
    weights: np.ndarray
    before: np.ndarray
    after: np.ndarray

    @classmethod
    def of(
        cls, probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None
    ) -> "Trial":
        """Cross-validate, with each group in one fold."""
        groups, after = np.unique(groups, return_inverse=True)[1], np.empty_like(probabilities)
        weights = np.ones(len(labels)) if weights is None else weights
        for others, fold in GroupKFold(min(FOLDS, groups.max() + 1)).split(probabilities, groups=groups):
            after[fold] = apply_map(
                fit_map(probabilities[others], labels[others], weights[others]), probabilities[fold]
            )
        return cls(labels, groups, weights, probabilities, after)

    def losses(self, probabilities: np.ndarray) -> np.ndarray:
        """Each knee's log-loss."""
        return -_logits(probabilities).numpy()[np.arange(len(self.labels)), self.labels]

    @property
    def has_gain(self) -> bool:
        """Whether the log-loss fell by more than chance, in a one-sided test by group, and kappa did not fall."""
        gains, count = self.losses(self.before) - self.losses(self.after), self.groups.max() + 1
        gain, shares = np.average(gains, weights=self.weights), self.weights / self.weights.sum()
        error = np.sqrt((np.bincount(self.groups, shares * (gains - gain)) ** 2).sum() * count / (count - 1))
        before, after = (
            kappa(confusion(self.labels, it.argmax(1), weights=self.weights)) for it in (self.before, self.after)
        )
        return bool(gain > student.ppf(_CONFIDENCE, count - 1) * error and after >= before)


def _logits(probabilities: np.ndarray) -> torch.Tensor:
    return torch.tensor(probabilities, dtype=torch.float64).clamp(min=1e-37).log()
