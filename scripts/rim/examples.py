"""What the network learns from: real and drawn plateaus, moved and degraded, in windows that are placed roughly."""

from typing import NamedTuple

import numpy as np

from monai_siamgap.anatomy.margins import CENTRES
from monai_siamgap.anatomy.moves import Move
from monai_siamgap.anatomy.rim_net import Window
from scripts.joint_space.variations import Knee, degraded, narrowed
from scripts.rim.drawing import RimmedKnee, tilted, widened
from scripts.rim.labels import moved_line

_SHARP = 0.7  # rows; the spread of a plain edge's target


class Example(NamedTuple):
    """A cut window, and ``[2, 24]`` for the rim and the floor: the true rows, or NaN, and their spreads."""

    greys: np.ndarray
    rows: np.ndarray
    spreads: np.ndarray


def examples(knee: RimmedKnee, random: np.random.Generator) -> list[Example]:
    """One for each compartment."""
    knee = _varied(knee, random)
    move = Move.of(random.uniform(0.85, 1.1), np.exp(random.normal(0, 0.13)), random.normal(0, 4))
    crop, margins = degraded(move.crop(knee.crop.astype(np.float32)), random), move.margins(knee.margins)
    rim = moved_line(move, knee.margins, knee.rim)
    # The outline may have taken the rim for the floor.
    anchor = np.fmin(rim, margins.tibia) if random.random() < 0.15 else margins.tibia
    down, left, right = random.normal(0, 3, 3)
    rough = margins._replace(tibia=anchor + down, left=margins.left + left, right=margins.right + right)
    return [
        Example(
            it.cut(crop),
            np.stack([it.rows_of(rim), it.rows_of(margins.tibia)]),
            np.hypot(_SHARP, [[0], [1]] * np.interp(it.x, CENTRES, knee.spread)),
        )
        for it in Window.pair(rough)
    ]


def _varied(knee: RimmedKnee, random: np.random.Generator) -> RimmedKnee:
    known = [side for side, zone in enumerate(knee.margins.weight_bearing()) if np.isfinite(knee.rim[zone]).all()]
    is_open = min(it.length for it in knee.margins.calipers()) > 5
    kind = random.choice(["as it is", "widened", "narrowed"], p=[0.55, 0.25, 0.2]) if is_open else "as it is"
    if kind == "widened":
        knee = widened(knee, random.uniform(2, 16))
    drawn = knee
    for side in known:
        if random.random() < (0.7 if kind == "widened" else 0.3):
            gap = (knee.margins.tibia - knee.margins.femur)[knee.margins.weight_bearing()[side]].mean()
            height = min(random.uniform(1, gap + 8), 34)
            drawn = tilted(drawn, side, height, np.clip(random.normal(height / 20, 0.45), 0, 1), random)
    if kind == "narrowed":
        return drawn._replace(crop=drawn.crop - knee.crop + narrowed(Knee(knee.crop, knee.margins), random).crop)
    return drawn
