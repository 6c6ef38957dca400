"""Machine-traced labels: the tracings that agree across moved copies of a knee, and that its KL grade allows."""

from collections.abc import Callable, Sequence

import numpy as np
from tqdm import trange

from monai_siamgap.anatomy.margins import Margins
from monai_siamgap.anatomy.moves import Move

Tracer = Callable[[np.ndarray], list[Margins]]

_COPIES = (Move.of(-0.95, degrees=2, shift=(3, -7)), Move.of(1.04, degrees=-2, shift=(-3, 6)))
_MAX_WEIGHT_BEARING, _MAX_OVERALL, _MAX_END = 0.8, 1.5, 6  # pixels, between a copy's tracing and the median
# By KL grade, the least and the most pixels that the narrower compartment can have.
_PLAUSIBLE = ((6, 30), (5, 30), (4, 30), (0, 12), (0, 4))


def agreed(tracer: Tracer, crops: np.ndarray, grades: np.ndarray) -> list[Margins | None]:
    """For each crop, the median tracing of itself and two copies, or None if that cannot be trusted."""
    labels: list[Margins | None] = []
    for start in trange(0, len(crops), 8, desc="Tracing", mininterval=30):
        batch = crops[start : start + 8]
        views = [tracer(batch)]
        for move in _COPIES:
            views.append(list(map(move.inverse().margins, tracer(np.stack([move.crop(crop) for crop in batch])))))
        labels += map(_consensus, zip(*views, strict=True), grades[start : start + 8])
    return labels


def distance(one: Margins, other: Margins) -> float:
    """The mean distance in pixels between two tracings, on the worst margin of the two weight-bearing parts."""
    return max(np.abs(one[line] - other[line])[zone].mean() for line in (0, 1) for zone in one.weight_bearing())


def _consensus(views: Sequence[Margins], grade: int) -> Margins | None:
    median = Margins._make(np.median(part, 0) for part in zip(*views, strict=True))
    if median.right - median.left < 200:
        return None
    for view in views:
        overall = np.abs(np.subtract(view[:2], median[:2]))[:, median.over_plateau()].mean()
        end = np.abs(np.subtract(view[2:], median[2:])).max()
        if distance(median, view) > _MAX_WEIGHT_BEARING or overall > _MAX_OVERALL or end > _MAX_END:
            return None
    least, most = _PLAUSIBLE[grade]
    return median if least <= min(caliper.length for caliper in median.calipers()) <= most else None
