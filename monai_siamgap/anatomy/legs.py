"""A second leg on a film where only one knee was found."""

import numpy as np
from scipy import ndimage

from monai_siamgap.radiographs.boxes import Box
from monai_siamgap.radiographs.polarity import is_negative

_MIN_RISE = 0.6  # of the found leg's, above the gap between them: bone, and not the edge of a thigh
_MIN_WIDTH = 0.15  # of the knee's box: more than a ruler or a rod
_MAX_DISTANCE = 3.5  # in widths of the box


def second_leg(image: np.ndarray, knee: Box) -> str:
    """On which side of a knee another leg stands, ``left`` or ``right``, or empty.

    At the knee's height a leg is a hump in the brightness of the columns, beyond a darker gap.
    """
    band = Box(0, knee.y0, image.shape[1], knee.y1).within(Box.whole(image)).of(image)
    band = -band if is_negative(knee.cut(image, 96)[None]) else band
    low, profile, high = ndimage.uniform_filter1d(np.percentile(band, (10, 50, 90), 0), max(round(knee.width / 20), 1))
    middle = int(np.clip((knee.x0 + knee.x1) / 2, 0, len(profile) - 1))
    bone = np.median(profile[max(middle - round(knee.width / 4), 0) : middle + round(knee.width / 4)])
    widths = {}
    for name, step in (("left", -1), ("right", 1)):
        outward = slice(round(0.45 * knee.width), round(_MAX_DISTANCE * knee.width))
        level, spread = profile[middle::step][outward], (high - low)[middle::step][outward]
        gap = np.minimum.accumulate(level)
        depth = bone - gap
        is_leg = (level - gap > _MIN_RISE * depth) & (spread > 0.03 * depth)  # a white margin is plain
        widths[name] = int((is_leg & (depth > 0.25 * (bone - profile.min()))).sum())
    name = max(widths, key=widths.__getitem__)
    return name if widths[name] >= _MIN_WIDTH * knee.width else ""
