"""95 % intervals that hold for a handful of knees, and count a patient's knees as related."""

from collections.abc import Sequence

import numpy as np
from scipy.special import betaincinv

TAIL = 0.025


def estimate(value: float, low: float, high: float) -> dict[str, float]:
    """A value and its interval, as ``metrics.json`` stores them."""
    return {"value": round(float(value), 4), "low": round(float(low), 4), "high": round(float(high), 4)}


def interval(value: float, drawn: Sequence[float]) -> dict[str, float]:
    """A value with the percentile interval of its bootstrap samples."""
    return estimate(value, *np.percentile(drawn, (100 * TAIL, 100 - 100 * TAIL)))


def proportion_limits(hits: np.ndarray, patients: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """Clopper and Pearson's interval for the mean of ``hits``, on an effective sample size (Korn and Graubard).

    The design effect is measured from the patients' residuals. Where there are too few hits or misses to measure
    it, it tends to its worst case, in which a patient's knees are always right or wrong together. Any ``weights``
    add up to the number of knees.
    """
    weights = np.ones(len(hits)) if weights is None else weights
    share, sizes, count = float(np.average(hits, weights=weights)), np.bincount(patients, weights), weights.sum()
    residuals = np.bincount(patients, weights * (hits - share))
    worst = (sizes**2).sum() / count
    design_effect = ((residuals**2).sum() + worst) / (count * share * (1 - share) + 1)
    size = count / max(design_effect, 1)
    return clopper_pearson(share, size)


def clopper_pearson(share: float, size: float) -> tuple[float, float]:
    """The exact interval of a share, for a sample's size that need not be whole."""
    hits, misses = size * share, size * (1 - share)
    low = betaincinv(hits, misses + 1, TAIL) if hits else 0
    high = betaincinv(hits + 1, misses, 1 - TAIL) if misses else 1
    return float(low), float(high)


def widened(drawn: dict[str, float], patients: int, least: float, most: float) -> dict[str, float]:
    """A bootstrap interval, widened for the kinds of patient that a sample of this size can miss altogether.

    The bootstrap only repeats the patients that it has, so a few who agree give it no width. Up to
    ``1 - 0.025 ** (1 / patients)`` of a population may be unlike all of them, and score anything from ``least`` to
    ``most``. With hundreds of patients the bootstrap is the wider, and stands.
    """
    value, unseen = drawn["value"], 1 - TAIL ** (1 / patients)
    low, high = value + unseen * (least - value), value + unseen * (most - value)
    return estimate(value, min(low, drawn["low"]), max(high, drawn["high"]))


def difference(one: dict[str, float], other: dict[str, float]) -> dict[str, float]:
    """One estimate less an independent one, with an interval from both of theirs (Newcombe's method)."""
    value = one["value"] - other["value"]
    down = np.hypot(one["value"] - one["low"], other["high"] - other["value"])
    return estimate(value, value - down, value + np.hypot(one["high"] - one["value"], other["value"] - other["low"]))
