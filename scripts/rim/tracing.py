"""Tracing the plateau's rim without a network, by dynamic programming along the highest edge under the femur."""

import numpy as np
from scipy import ndimage

from monai_siamgap.anatomy.margins import Margins
from monai_siamgap.anatomy.rim_net import COLUMNS, ROWS, Window

_ROWS = np.arange(ROWS)[:, None] + 0.5
_BENDS = 0.06 * (_ROWS - _ROWS.T + 0.4) ** 2  # a rim rises toward the spines
_CLEARANCE = 4.5  # rows under the femur, where the dark halo of its own edge passes for a gap
_LEAST_SHADOW = 0.1  # of the floor's; a fainter edge may be soft tissue


def trace(crop: np.ndarray, margins: Margins) -> np.ndarray:
    """``[2, 24]``: the rim's heights in the columns of both windows. NaN if it is faint or near the femur."""
    return np.array([_rim(window, crop, margins) for window in Window.pair(margins)])


def _rim(window: Window, crop: np.ndarray, margins: Margins) -> np.ndarray:
    greys, femur, floor = window.cut(crop), window.rows_of(margins.femur), window.rows_of(margins.tibia)
    rise = ndimage.gaussian_filter(greys, (1.1, 0.5), order=(1, 0))
    noise = 0.5 * np.median(np.abs(np.diff(rise[:-30], axis=1))) + 0.05 * np.abs(rise).max(0).mean()
    ridge = np.minimum(rise, 3 * (rise - ndimage.gaussian_filter1d(rise, 1.5, 0)))
    # Every plain edge counts alike, so that a faint rim beats the floor by its height.
    evidence = np.tanh(ridge / noise / 1.5) * (1 + 0.7 * np.tanh((floor - _ROWS) / 3))
    evidence[(femur + 1 > _ROWS) | (floor + 1 < _ROWS)] = -1
    nearby = np.exp(2 * np.tanh(ridge / noise / 6) - (_ROWS - 0.5 - _best_path(evidence)) ** 2 / 2)
    rim = ndimage.gaussian_filter1d((nearby * _ROWS).sum(0) / nearby.sum(0), 1, mode="nearest")
    above, below, bone = (
        ndimage.map_coordinates(greys, [rows - 0.5, range(COLUMNS)], order=1)[6:].mean()
        for rows in (np.maximum(rim - 3, femur + 2.5), rim + 3, floor + 2)
    )
    is_clear = (rim - femur)[6:].min() > _CLEARANCE and below - above > _LEAST_SHADOW * (bone - above)
    return window.y_of(np.minimum(rim, floor)) if is_clear else np.full(COLUMNS, np.nan)


def _best_path(evidence: np.ndarray) -> np.ndarray:
    totals = [evidence[:, 0]]
    for column in evidence.T[1:]:
        totals.append(column + (totals[-1] - _BENDS).max(1))
    path = [totals[-1].argmax()]
    for total in totals[-2::-1]:
        path.append((total - _BENDS[path[-1]]).argmax())
    return np.array(path[::-1])
