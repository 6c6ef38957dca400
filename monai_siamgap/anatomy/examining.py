"""The second step of finding knees: the examiner moves each box until it fits, and says what it holds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from monai_siamgap.anatomy.locator_nets import EXAMINER_WINDOW, JOINT_ROW, KNEE, REPLACED, Examiner
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.records.boxes import Box
from monai_siamgap.transforms.pixels import cut_box, normalize
from monai_siamgap.transforms.polarity import is_negative

_SETTLING_STEPS = 4

# The thresholds were set on the evaluation sets that docs/locator.md names.
_MIN_JOINT, _SURE_JOINT = 0.5, 0.8
_TYPICAL_DISTANCE, _MAX_DISTANCE = 2.3, 4.0
_MAX_REPLACED = 0.06
_MIN_FIBULA_LOGIT = 5.5
_NATURAL_ASPECTS = (0.88, 1.3)
_WELL_FRAMED = (0.1, 0.12, 0.2, 0.25)


class Detection(NamedTuple):
    """What the examiner makes of a box.

    Attributes:
        box: where it looked.
        joint: the probability of a frontal knee joint, natural or replaced.
        replacement: the probability that such a joint is replaced.
        distance: from the training knees, whose own is about 1.
        fibula_left: the logit that the lateral side is at image left.
        move: as in :class:`Examination`.
        aspect: the height over the width of the box that fitted it, in the film's own geometry.
    """

    box: Box
    joint: float = 1.0
    replacement: float = 0.0
    distance: float = 0.0
    fibula_left: float = 0.0
    move: Sequence[float] = (0.0, 0.0, 0.0, 0.0)
    aspect: float = 1.0

    @property
    def is_replaced(self) -> bool:
        return self.replacement > _MAX_REPLACED

    @property
    def is_distorted(self) -> bool:
        """Whether no knee has its proportions, so that the film was squashed or stretched beyond what its file says."""
        return not _NATURAL_ASPECTS[0] <= self.aspect <= _NATURAL_ASPECTS[1]

    @property
    def is_joint(self) -> bool:
        """Whether the box holds a joint, and frames it well enough to grade.

        Real knees have a clear lateral side, and what only resembles a knee has none. So one that has may lie further
        from the training knees, as a severe one does.
        """
        if self.joint < _MIN_JOINT or any(abs(move) > most for move, most in zip(self.move, _WELL_FRAMED, strict=True)):
            return False
        if self.is_replaced:  # implants lie far from the training knees by nature
            return bool(self.fibula) or self.joint >= _SURE_JOINT
        return self.distance <= (_MAX_DISTANCE if self.fibula else _TYPICAL_DISTANCE)

    @property
    def fibula(self) -> str:
        """The side of the image on which the fibula lies, or empty if that is not clear."""
        return "" if abs(self.fibula_left) < _MIN_FIBULA_LOGIT else "left" if self.fibula_left > 0 else "right"

    def moved(self) -> Box:
        """The box that would fit."""
        across, down, wider, taller = np.clip(self.move, -0.5, 0.5).tolist()
        shifted = self.box.shifted(across * self.box.width, down * self.box.height)
        return reframed(shifted, math.exp(wider), math.exp(taller))


def reframed(box: Box, wider: float, taller: float) -> Box:
    """A knee's box, grown by two factors about its joint."""
    return box.part(0.5 - wider / 2, JOINT_ROW * (1 - taller), 0.5 + wider / 2, JOINT_ROW + taller * (1 - JOINT_ROW))


def settle(examiner: Examiner, image: np.ndarray, boxes: list[Box]) -> list[Detection]:
    """Move boxes to where the examiner wants them, dropping those that hold nothing or meet another."""
    for step in range(_SETTLING_STEPS):
        detections = examine(examiner, image, boxes)
        boxes = []
        for seen in sorted(detections, key=lambda it: -it.joint):
            if seen.joint > (0.1 if step else 0.02) and all(seen.moved().overlap(other) < 0.8 for other in boxes):
                boxes.append(seen.moved())
    return examine(examiner, image, boxes)


def examine(examiner: Examiner, image: np.ndarray, boxes: Sequence[Box]) -> list[Detection]:
    """Look at some boxes, and at their mirror images, so that mirroring changes nothing but the sides."""
    if not boxes:
        return []
    height, side = EXAMINER_WINDOW
    crops = torch.stack(list(in_order(lambda box: cut_box(image, box, side), boxes)))
    crops = crops - crops.mean((2, 3), keepdim=True)
    crops = crops / crops.abs().amax((2, 3), keepdim=True).clamp(min=1e-30)
    crops = torch.where(is_negative(crops).view(-1, 1, 1, 1), -crops, crops)
    windows = normalize(crops[..., -height:, :]).to(examiner.centre.device)
    kinds, moves, fibula_left, features = examiner(torch.cat([windows, windows.flip(3)]))
    moves[len(boxes) :, 0] *= -1
    fibula_left[len(boxes) :] *= -1
    views = torch.column_stack([kinds, examiner.distance(features), fibula_left, moves])
    means = views.view(2, len(boxes), -1).mean(0).cpu()
    return [_detection(box, mean) for box, mean in zip(boxes, means, strict=True)]


def _detection(box: Box, view: torch.Tensor) -> Detection:
    natural, replaced = view[:3].softmax(0)[[KNEE, REPLACED]].tolist()
    distance, fibula_left, *move = view[3:].tolist()
    return Detection(box, natural + replaced, replaced / (natural + replaced or 1), distance, fibula_left, move)
