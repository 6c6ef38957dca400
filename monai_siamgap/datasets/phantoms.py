"""Drawn knees with planted signs of osteoarthritis, for the demo and the tests. They say nothing about real knees."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import expit

from monai_siamgap.anatomy.margins import Margins
from monai_siamgap.grades import KL_GRADES
from monai_siamgap.transforms import CROP_SIZE

# By grade, in pixels: the osteophyte's radius, and the joint space on its side.
_OSTEOPHYTE = (0, 7, 13, 17, 22)
_JOINT_SPACE = (17, 17, 16, 8, 1)


class Phantom(NamedTuple):
    """``[299, 299]`` uint8 pixels, the column and row of the osteophyte's centre, and the joint space as drawn."""

    pixels: np.ndarray
    osteophyte: tuple[float, float]
    margins: Margins


def draw_phantom(
    grade: int,
    random: np.random.Generator,
    on_left: bool | None = None,
    gaps: tuple[float, float] | None = None,
    rim: float = 0,
) -> Phantom:
    """A femur over a tibia. With the grade, an osteophyte grows on one margin and the joint space there narrows.

    ``gaps`` sets the joint space in pixels instead: on the osteophyte's side, and on the other. ``rim`` is how many
    pixels the plateau's rim stands above its floor, as under an oblique beam.
    """
    on_left = bool(random.integers(2)) if on_left is None else on_left
    middle, joint, half_width = 149 + random.normal(0, 3), 168 + random.normal(0, 4), 112 + random.normal(0, 3)
    y, x = np.mgrid[:CROP_SIZE, :CROP_SIZE].astype(np.float32)
    across, down = (x - middle) / half_width, y - joint
    space = np.interp(across, (-0.3, 0.3), gaps or np.take(_JOINT_SPACE, (grade, 0)) + random.normal(0, 0.7))
    notch = np.exp(-((across / 0.2) ** 2))
    roof, floor = joint - space / 2 - 22 * notch - 14 * across**6, joint + space / 2 - 16 * notch
    # Depths in pixels below each bone's surface, negative outside it.
    femur_width = half_width * (0.6 + 0.4 * expit((down + 105) / 18))
    femur = np.minimum(femur_width - np.abs(x - middle), roof - y)
    tibia_width = half_width * (0.55 + 0.47 * expit((75 - down) / 20))
    tibia = np.minimum(tibia_width - np.abs(x - middle), y - floor)
    spur_x, spur_y = middle - half_width - 0.3 * _OSTEOPHYTE[grade], joint + 12
    spur = _OSTEOPHYTE[grade] - np.hypot(x - spur_x, (y - spur_y) * 1.2) - (5 if grade == 0 else 0)

    film = 0.3 * np.sqrt(np.clip(1 - (across / 1.45) ** 2, 0, 1))  # soft tissue
    grain = ndimage.gaussian_filter(random.normal(size=film.shape), 1.5)
    for depth in (femur, tibia):
        film += expit(depth) * (0.27 + 0.15 * np.tanh(depth / 40) + 0.12 * np.exp(-np.abs(depth) / 4) + 0.1 * grain)
    if rim:
        film += 0.1 * expit(2 * np.minimum(tibia_width - np.abs(x - middle), y - floor + rim)) * expit(-tibia)
    film += 0.38 * expit(spur)
    film = film * random.uniform(0.8, 1.05) + random.normal(0, 0.008, film.shape)
    pixels = (film.clip(0, 1) * 255).astype(np.uint8)
    margins = Margins(roof[0] + 0.5, floor[0] + 0.5, middle + 0.5 - half_width, middle + 0.5 + half_width)
    if on_left:
        return Phantom(pixels, (spur_x, spur_y), margins)
    return Phantom(pixels[:, ::-1].copy(), (298 - spur_x, spur_y), margins.mirrored())


def write_phantoms(folder: Path, per_grade: Mapping[str, int], seed: int = 0) -> None:
    """Write a dataset of ``SPLIT/GRADE/NAME.png``, with ``per_grade[SPLIT]`` phantoms of each grade."""
    random = np.random.default_rng(seed)
    for split, count in per_grade.items():
        for grade in KL_GRADES:
            (folder / split / str(grade)).mkdir(parents=True, exist_ok=True)
            for index in range(count):
                path = folder / split / str(grade) / f"phantom-{split}-{grade}{index:03d}.png"
                Image.fromarray(draw_phantom(grade, random).pixels).save(path, compress_level=1)
