"""Machine-traced rims: the tracings that agree across moved copies of a knee."""

from collections.abc import Callable

import numpy as np

from monai_siamgap.anatomy.margins import CENTRES, Margins
from monai_siamgap.anatomy.moves import Move
from monai_siamgap.anatomy.rim_net import Window
from scripts.rim.drawing import HALVES

Tracer = Callable[[np.ndarray, Margins], np.ndarray]

_COPIES = (Move.of(), Move.of(0.93, 1.06, degrees=3, shift=(3, -7.3)), Move.of(1.05, 0.92, degrees=-3, shift=(-3, 6.6)))
_MAX_DISTANCE = 0.6  # pixels, between a copy's tracing and the median


def moved_line(move: Move, margins: Margins, line: np.ndarray) -> np.ndarray:
    """A line ``[299]`` on the moved crop."""
    x, y, _ = move.matrix @ [CENTRES, np.where(np.isnan(line), margins.tibia, line), np.ones_like(line)]
    return np.interp(CENTRES, x, np.where(np.isnan(line), np.nan, y))


def agreed(tracer: Tracer, crop: np.ndarray, margins: Margins) -> np.ndarray:
    """The median rim of three copies, with NaN in a compartment where they differ."""
    views = []
    for move in _COPIES:
        moved, rim = move.margins(margins), np.full(len(CENTRES), np.nan)
        for half, window, heights in zip(HALVES, Window.pair(moved), tracer(move.crop(crop), moved), strict=True):
            rim[half] = np.interp(CENTRES[half], np.sort(window.x), heights[window.x.argsort()])
        views.append(moved_line(move.inverse(), moved, rim))
    rim = np.median(views, 0)
    for half, window in zip(HALVES, Window.pair(margins), strict=True):
        if not np.abs(views - rim)[:, window.x[3:-2].astype(int)].mean(1).max() <= _MAX_DISTANCE:
            rim[half] = np.nan
    return rim
