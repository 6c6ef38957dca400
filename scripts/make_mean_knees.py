"""Remake the averaged knees of the demo and the tests: python -m scripts.make_mean_knees OAI_CROPS

Each is the mean of many training knees of one grade, as a left knee. No knee is in two of them.
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from monai_siamgap import Grader
from monai_siamgap.demo.mean_knees import GRADES, VARIANTS, mean_knee_path
from scripts.measure_joint_space import widths

KNEES_IN_A_MEAN = 50
MARGIN_POINTS = 64
REACH = 40  # in pixels; further from the joint, a knee is only shifted and tilted


class OutlinedKnee(NamedTuple):
    """A crop of a left knee, and its joint space.

    Attributes:
        pixels: ``[299, 299]``, with bone bright.
        ends: the first and the last column of the joint space.
        margins: ``[2, MARGIN_POINTS]``, the rows of the femur's and the tibia's margin from one end to the other.
    """

    pixels: np.ndarray
    ends: np.ndarray
    margins: np.ndarray


def outlined(pixels: np.ndarray, joint_space: np.ndarray) -> OutlinedKnee:
    """Read the margins off a mask. Where bone is on bone the mask is empty, and the two margins meet."""
    heights, columns = joint_space.sum(0), np.flatnonzero(joint_space.any(0))
    middles = joint_space.argmax(0) + (heights - 1) / 2
    places = np.linspace(columns[0], columns[-1], MARGIN_POINTS)
    middle, height = np.interp(places, columns, middles[columns]), np.interp(places, range(len(heights)), heights)
    margins = ndimage.gaussian_filter1d([middle - height / 2, middle + height / 2], 0.7, mode="nearest")
    return OutlinedKnee(pixels.astype(float), columns[[0, -1]], margins)


def typical_knees(grader: Grader, crops: Path, grade: int) -> Iterator[OutlinedKnee]:
    """The training knees to which both the readers and the model give a grade, and that are narrowest medially.

    A mean of medial and lateral disease would be narrow on neither side.
    """
    for result in grader.read(sorted((crops / "train" / str(grade)).iterdir())):
        knee = result.findings[0]
        if knee.crop is None or knee.joint_space is None or not widths(knee):
            continue
        medial, lateral = widths(knee)
        if knee.grade == grade and knee.side and medial < lateral:
            step = 1 if knee.side == "L" else -1
            yield outlined(knee.crop[0].numpy()[:, ::step], knee.joint_space.numpy()[:, ::step])


def aligned(knee: OutlinedKnee, ends: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """A knee's pixels, warped so that its joint space gets other ends and margins."""
    rows, columns = np.mgrid[: knee.pixels.shape[0], : knee.pixels.shape[1]]
    along, places = (columns[0] - ends[0]) / (ends[1] - ends[0]), np.linspace(0, 1, MARGIN_POINTS)
    femur, tibia = (np.interp(along, places, it) for it in margins)
    near = [np.interp(along, places, it) for it in knee.margins - margins]
    far = [np.polyval(np.polyfit(places, it, 1), along) for it in knee.margins - margins]
    nearness = np.exp(-((np.maximum(femur - rows, rows - tibia).clip(0) / REACH) ** 2))
    above, below = nearness * np.array(near)[:, None] + (1 - nearness) * np.array(far)[:, None]
    shift = above + (below - above) * ((rows - femur) / (tibia - femur)).clip(0, 1)
    source_columns = np.broadcast_to(knee.ends[0] + along * (knee.ends[1] - knee.ends[0]), rows.shape)
    return ndimage.map_coordinates(knee.pixels, [rows + shift, source_columns], order=3, mode="nearest")


def mean_of(knees: Sequence[OutlinedKnee]) -> np.ndarray:
    """The 8-bit mean of some knees, each aligned to their mean outline."""
    ends, margins = np.mean([it.ends for it in knees], 0), np.mean([it.margins for it in knees], 0)
    return np.mean([aligned(it, ends, margins) for it in knees], 0).round().clip(0, 255).astype(np.uint8)


def main(crops: Path) -> None:
    grader = Grader(device="cpu")
    for grade in GRADES:
        knees = typical_knees(grader, crops, grade)
        for variant in VARIANTS:
            group = list(islice(knees, KNEES_IN_A_MEAN))
            if len(group) < KNEES_IN_A_MEAN:
                sys.exit(f"There are too few training knees of grade {grade}. Give the folder of the OAI crops.")
            Image.fromarray(mean_of(group)).save(mean_knee_path(grade, variant), optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
