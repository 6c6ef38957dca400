"""Plateaus drawn as an oblique beam would show them, so that their rims are known exactly."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit

from monai_siamgap.anatomy.margins import CENTRES, Margins
from monai_siamgap.transforms import CROP_SIZE

HALVES = (slice(0, CROP_SIZE // 2), slice(CROP_SIZE - 1, CROP_SIZE // 2, -1))
"""The columns at image left and at image right, each from the outside inward."""

_ROWS = slice(80, 250)
_Y = CENTRES[_ROWS, None].astype(np.float32)


class RimmedKnee(NamedTuple):
    """A crop ``[299, 299]``, its joint space, and in each column:

    Attributes:
        rim: the height of the plateau's rim, or NaN if that is unknown.
        spread: the standard deviation of the floor's height in pixels, where it has no sharp edge.
    """

    crop: np.ndarray
    margins: Margins
    rim: np.ndarray
    spread: np.ndarray


def widened(knee: RimmedKnee, extra: float) -> RimmedKnee:
    """Lift the femur by ``extra`` pixels, and stretch the joint space to match. A far tilted floor lies as low."""
    femur, floor = knee.margins[:2]
    top, height = femur + 2, np.maximum(floor - femur - 4, 1)
    sources = _Y + (extra * ((top + height - _Y) / (height + extra)).clip(0, 1)).astype(np.float32) - 0.5
    crop, above = knee.crop.astype(np.float32), sources.astype(int)
    upper, lower = (np.take_along_axis(crop, (above + it).clip(max=CROP_SIZE - 1), 0) for it in (0, 1))
    crop[_ROWS] = upper + sources % 1 * (lower - upper)
    rim = knee.rim - extra * ((top + height - knee.rim) / height).clip(0, 1)
    return knee._replace(crop=crop, margins=knee.margins._replace(femur=femur - extra), rim=rim)


def tilted(knee: RimmedKnee, side: int, height: float, fading: float, random: np.random.Generator) -> RimmedKnee:
    """Raise the rim of one compartment about ``height`` pixels over its floor. Shadows add up, also over the femur.

    The floor's dense band shows only while the beam grazes it, so the share ``fading`` of it is smeared out.
    """
    half, margins = HALVES[side], knee.margins
    femur, floor = (it[half].astype(np.float32) for it in margins[:2])
    inward = (CENTRES[half] - margins[2 + side]) / (margins[3 - side] - margins[2 + side])
    rim = np.minimum(floor, _rim(floor, inward, height, random)).astype(np.float32)
    film, columns = knee.crop[:, half].astype(np.float32), np.arange(len(floor))

    under_femur = (femur + np.fmin((knee.rim[half] - femur) / 2, 4).clip(1)).astype(int).clip(0, CROP_SIZE - 1)
    gap = ndimage.gaussian_filter1d(film[under_femur, columns], 3)
    tibia = (film[_ROWS] - gap) * (under_femur < _Y)
    density = ndimage.gaussian_filter1d(tibia[(floor - _ROWS.start + 3).astype(int).clip(0, len(_Y) - 1), columns], 8)
    density = np.maximum(density, 0.3 * density[(inward > 0.1) & (inward < 0.35)].mean())

    depth, reach = _Y - rim, np.maximum(floor - rim, 1)
    inside = expit(depth * np.float32(random.uniform(1.2, 3)))
    shadow = random.uniform(0.04, 0.4) + random.uniform(0, 0.4) * (depth / reach).clip(0, 1)
    shadow += 0.25 * random.random() ** 2 * np.exp(-np.square(depth / 2.5))  # the rim's own cortex
    shadow *= density * np.exp((floor - _Y).clip(max=0) / np.float32(random.uniform(5, 40)))
    other_rim = floor + random.uniform(0.4, 1) * reach  # it lies about as far under the floor
    shadow += 0.3 * random.random() * fading**2 * density * np.exp(-np.square((_Y - other_rim) / 2.5))
    smear = random.uniform(0.5, 1.3) * height
    smeared = ndimage.uniform_filter1d(ndimage.uniform_filter1d(tibia, int(smear) | 1, 0), int(smear) | 1, 0)
    deeper = np.roll(film, -int(height + 12), 0)[_ROWS]
    trabeculae = (deeper - ndimage.uniform_filter(deeper, 7)) * np.where(floor > _Y, random.uniform(0.2, 1), fading)
    change = inside * (shadow + trabeculae + fading * smeared) - fading * tibia * np.maximum(inside, depth > 0)
    change *= np.where(femur > _Y, np.float32(random.uniform(0.5, 1)), 1)  # films flatten their highlights

    crop, rims, spread = knee.crop.astype(np.float32), knee.rim.copy(), knee.spread.copy()
    crop[_ROWS, half] += change * (expit(inward * 150) * expit((0.47 - inward) * 100) * expit((245 - _Y) / 2))
    rims[half] = np.minimum(rims[half], rim)
    spread[half] = np.maximum(spread[half], 0.3 * smear * fading**3)
    return RimmedKnee(crop, margins, rims, spread)


def _rim(floor: np.ndarray, inward: np.ndarray, height: float, random: np.random.Generator) -> np.ndarray:
    """It leaves the floor at the plateau's edge, and is straighter."""
    is_near = (inward > 0) & (inward < 0.35)
    straight = np.polyval(np.polyfit(inward[is_near], floor[is_near], 1), inward)
    course = straight + random.uniform(0, 0.7) * (ndimage.gaussian_filter1d(floor, 4) - straight)
    rounding = random.uniform(0.03, 0.4)
    arch = np.tanh(inward.clip(0) / rounding) / np.tanh(0.22 / rounding)
    arch *= 1 - random.uniform(0, 12) * np.square((inward - 0.22).clip(0))
    return course - height * arch + ndimage.gaussian_filter1d(random.normal(0, 3, len(floor)), 9)
