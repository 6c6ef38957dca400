"""Changes to a knee under which its margins are known exactly."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.special import expit

from monai_siamgap.anatomy.margins import CENTRES, Margins
from monai_siamgap.anatomy.moves import Move
from monai_siamgap.transforms import CROP_SIZE

_SIZE = (CROP_SIZE, CROP_SIZE)
_ROWS = CENTRES.astype(np.float32)[:, None]


class Knee(NamedTuple):
    """A crop ``[299, 299]`` with greys from 0 to 255, and its joint space."""

    crop: np.ndarray
    margins: Margins


def narrowed(knee: Knee, random: np.random.Generator) -> Knee:
    """Tip the femur into one compartment, often until the bones meet. Shadows add up, and bone hardens at a contact."""
    crop, margins = knee.crop.astype(np.float32), knee.margins
    heights, zones = margins.tibia - margins.femur, random.permutation(margins.weight_bearing())
    left_open = random.uniform(-4, 0) if random.random() < 0.45 else random.uniform(0, 0.8) * heights[zones[0]].min()
    drops = heights[zones[0]].min() - left_open, random.uniform(-0.3, 0.5) * heights[zones[1]].min()
    drop = np.polyval(np.polyfit([CENTRES[zone].mean() for zone in zones], drops, 1), CENTRES)
    worn = ndimage.gaussian_filter1d(heights, 6) - left_open  # worn bones fit each other
    drop += random.random() * ndimage.gaussian_filter1d(1.0 * zones[0], 14) * (worn - drop)
    drop = np.minimum(drop, ndimage.gaussian_filter1d(heights, 6) + 4)

    below = (margins.femur + np.minimum(3, heights / 2)).astype(int).clip(0, CROP_SIZE - 1)
    gap = ndimage.gaussian_filter1d(crop[below, np.arange(CROP_SIZE)], 3)
    femur = (crop - gap) * (below.astype(np.float32) + 1 - _ROWS).clip(0, 1)
    sources = (_ROWS - 0.5 - drop.astype(np.float32)).clip(0, CROP_SIZE - 1.001)
    above, share = np.take_along_axis(femur, sources.astype(int), 0), sources % 1
    crop = crop - femur + above + share * (np.take_along_axis(femur, sources.astype(int) + 1, 0) - above)

    roof = np.minimum(margins.femur + drop, margins.tibia)
    contact = ndimage.gaussian_filter1d(np.exp((roof - margins.tibia) / 3) * margins.over_plateau(), 8)
    depth = np.maximum(roof - _ROWS, _ROWS - margins.tibia).astype(np.float32)
    dense = expit(2 * depth + 1) * np.exp(-np.square(depth / random.uniform(4, 22)))
    crop += random.uniform(0, 1.2) * crop[140:200, 50:250].std() * contact.astype(np.float32) * dense
    return Knee(crop, margins._replace(femur=roof))


def moved(knee: Knee, random: np.random.Generator) -> Knee:
    """Frame a knee as another locator or hospital might."""
    scale, shift = random.choice([-1, 1]) * random.uniform(0.8, 1.14), random.normal(0, (8, 11))
    move = Move.of(scale, np.exp(random.normal(0, 0.1)), random.normal(0, 3.5), tuple(shift))
    return Knee(move.crop(knee.crop.astype(np.float32)), move.margins(knee.margins))


def degraded(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Expose, process and store a crop in another way. The result is 8-bit."""
    low, high = np.percentile(crop[::4, ::4], (0.2, 99.8)).astype(np.float32)
    crop = ((crop - low) / (high - low + 1e-3)).clip(0, 1) ** np.float32(np.exp(random.normal(0, 0.35)))
    crop *= _resized(random.normal(1, 0.07, (3, 3)).astype(np.float32), CROP_SIZE)
    if random.random() < 0.3:
        crop += np.float32(random.uniform(0, 1.5)) * (
            crop - _resized(_resized(crop, int(random.integers(15, 90))), CROP_SIZE)
        )
    side = int(random.integers(90, 260)) if random.random() < 0.35 else CROP_SIZE
    crop = _resized(crop, side) + random.standard_normal((side, side), np.float32) * (0.035 * random.random() ** 3)
    picture = Image.fromarray((crop * random.uniform(170, 270)).clip(0, 255).astype(np.uint8))
    if random.random() < 0.35:
        picture.save(stream := io.BytesIO(), "JPEG", quality=int(random.integers(45, 96)))
        picture = Image.open(stream)
    return np.asarray(picture.resize(_SIZE, Image.Resampling.BICUBIC))


def _resized(crop: np.ndarray, side: int) -> np.ndarray:
    return np.array(Image.fromarray(crop).resize((side, side), Image.Resampling.BICUBIC))
