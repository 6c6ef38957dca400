"""The first step of finding knees: the scout skims a film at every scale, and proposes boxes."""

from functools import partial
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F

from monai_siamgap.anatomy.locator_nets import JOINT_ROW, SCOUT_BOX, SCOUT_STRIDE, SCOUT_WINDOW, Scout, local_contrast
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.records.boxes import Box
from monai_siamgap.transforms.pixels import resize

_SMALLEST_KNEE = 1 / 12  # of √(width × height); on a full-leg film it is about 1 / 7
_SCALE_STEP = 1.3
_PROPOSALS = 8
_MIN_SCORE = 0.1


def propose(scout: Scout, image: np.ndarray) -> list[Box]:
    """The scout's best boxes over all scales, no two of them alike."""
    low, high = np.percentile(image, (0.2, 99.8)).tolist()
    film = torch.from_numpy(image).to(next(scout.parameters()).device)[None, None]
    film = ((film - low) / (high - low or 1)).clamp(0, 1)
    height, width = image.shape
    sides = []
    side = min(width, 2.2 * height) * 1.1
    while side >= max((height * width) ** 0.5 * _SMALLEST_KNEE, 1.5 * SCOUT_BOX):
        sides.append(side)
        side /= _SCALE_STEP
    peaks = chain.from_iterable(in_order(partial(_peaks, scout, film), reversed(sides)))  # the longest work first
    boxes: list[Box] = []
    for _, box in sorted(peaks, reverse=True):
        if len(boxes) < _PROPOSALS and all(box.overlap(other) < 0.5 for other in boxes):
            boxes.append(box)
    return boxes


@torch.no_grad()
def _peaks(scout: Scout, film: torch.Tensor, side: float) -> list[tuple[float, Box]]:
    """Where the scout sees knees whose box has about this side."""
    # A whole number of strides and one pixel, so that a mirrored film is sampled at the same places.
    rows, columns = (max(round(length * SCOUT_BOX / side / SCOUT_STRIDE), 1) for length in film.shape[2:])
    level = resize(film, (rows * SCOUT_STRIDE + 1, columns * SCOUT_STRIDE + 1))
    down, across = (length // 2 for length in SCOUT_WINDOW)
    seen = local_contrast(F.pad(level, (across, across, down, down), mode="replicate"))
    plain, mirrored = scout(torch.cat([seen, -seen, seen.flip(3), -seen.flip(3)])).chunk(2)
    scores = ((plain + mirrored.flip(3)) / 2).amax(0).sigmoid()
    is_peak = (scores == F.max_pool2d(scores, 3, 1, 1)) & (scores > _MIN_SCORE)
    peaks = []
    for row, column in is_peak[0].nonzero().tolist():
        x = (column * SCOUT_STRIDE + 0.5) * film.shape[3] / level.shape[3]
        y = (row * SCOUT_STRIDE + 0.5) * film.shape[2] / level.shape[2] - JOINT_ROW * side
        peaks.append((float(scores[0, row, column]), Box(x - side / 2, y, x + side / 2, y + side)))
    return peaks
