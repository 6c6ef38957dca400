"""Averaged knees. Each is the mean of 50 of the OAI's training knees of one grade, and shows no person's knee.

``scripts/make_mean_knees.py`` makes them, and ``knees/LICENSE.txt`` credits their source.
"""

from pathlib import Path

import numpy as np
from PIL import Image

GRADES = range(5)
VARIANTS = range(2)


def mean_knee_path(grade: int, variant: int) -> Path:
    """The file of an averaged left knee."""
    return Path(__file__).with_name("knees") / f"kl{grade}-{variant}.png"


def mean_knee(grade: int, variant: int = 0, side: str = "L") -> np.ndarray:
    """A ``[299, 299]`` crop of 8 bits.

    Args:
        grade: the readers' KL grade of the knees that were averaged. The model may give their mean another.
        variant: 0 or 1. The two have no knee in common.
        side: ``L``, or ``R`` for its mirror image.
    """
    with Image.open(mean_knee_path(grade, variant)) as picture:
        return np.asarray(picture)[:, :: {"L": 1, "R": -1}[side]].copy()
