"""A second leg on a film where only one knee was found."""

import numpy as np
from scipy import ndimage

from monai_siamgap.records.boxes import Box
from monai_siamgap.transforms.polarity import is_negative_film

# Each test is a height, in boxes below the knee's; the rise above the gap, as a share of the found leg's; and the
# least width, in boxes. Bone counts sooner than soft tissue, and the edge of a thigh does not count.
_TESTS = ((0, 0.6, 0.15), (0, 0.3, 0.2), (-1, 0.6, 0.3), (1, 0.6, 0.2), (1, 0.3, 0.3))
_MAX_DISTANCE = 3.5  # in widths of the box


def second_leg(image: np.ndarray, knee: Box) -> str:
    """On which side of a knee another leg stands, ``left`` or ``right``, or empty.

    Across the film, a leg is a hump in the brightness of the columns, beyond a darker gap. It is looked for at the
    knee's height, and above and below it, in case the other knee is covered.
    """
    image = -image if is_negative_film(image, knee) else image
    for height, rise, width in _TESTS:
        band = Box(0, knee.y0, image.shape[1], knee.y1).shifted(0, height * knee.height).within(Box.whole(image))
        if band.height > knee.height / 3:
            widths = _hump_widths(band.of(image), knee, rise)
            if max(widths.values()) >= width * knee.width:
                return max(widths, key=widths.__getitem__)
    return ""


def _hump_widths(band: np.ndarray, knee: Box, rise: float) -> dict[str, int]:
    """How many columns on each side of the knee's leg lie in a hump."""
    columns = np.percentile(band[:: max(len(band) // 32, 1)], (10, 50, 90), 0)
    low, profile, high = ndimage.uniform_filter1d(columns, max(round(knee.width / 20), 1))
    own = range(max(round(knee.x0 + knee.width / 4), 0), min(round(knee.x1 - knee.width / 4), len(profile)))
    bone = np.percentile(profile[own], 75) if own else profile.max()
    middle, widths = int(np.clip((knee.x0 + knee.x1) / 2, 0, len(profile) - 1)), {}
    for name, step in (("left", -1), ("right", 1)):
        outward = slice(round(0.45 * knee.width), round(_MAX_DISTANCE * knee.width))
        level, spread = profile[middle::step][outward], (high - low)[middle::step][outward]
        gap = np.minimum.accumulate(level)
        depth = bone - gap
        is_leg = (level - gap > rise * depth) & (spread > 0.03 * depth)  # a white margin is plain
        widths[name] = int((is_leg & (depth > 0.25 * (bone - profile.min()))).sum())
    return widths
