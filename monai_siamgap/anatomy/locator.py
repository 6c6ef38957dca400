"""Finding the knees on a film, framed as the OAI crops are.

The scout skims the film at every scale and proposes boxes. The examiner moves each box until it fits, and then says
whether it holds a knee. Both see each image mirrored and inverted too, so neither changes what is found.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from monai_siamgap.anatomy.networks import (
    EXAMINER_WINDOW,
    JOINT_ROW,
    KNEE,
    REPLACED,
    SCOUT_BOX,
    SCOUT_STRIDE,
    SCOUT_WINDOW,
    LocatorNets,
    local_contrast,
)
from monai_siamgap.networks.weights import fold_batch_norm, load_strictly
from monai_siamgap.radiographs.boxes import Box
from monai_siamgap.radiographs.pixels import is_negative, normalize, resize
from monai_siamgap.radiographs.radiograph import Radiograph

_WORKING_SIDE = 1200  # pixels; enough for the smallest knee that is looked for
_SMALLEST_KNEE = 1 / 12  # of the side of a square of the film's area; on a full-leg film it is about 1 / 7
_SCALE_STEP = 1.3
_PROPOSALS = 8
_SETTLING_STEPS = 4

# The thresholds were set on the evaluation sets that docs/locator.md names.
_MIN_PROPOSAL = 0.1
_MIN_JOINT = 0.5
_MAX_DISTANCE = 5.5
_MAX_REPLACED = 0.3
_READY_MADE_MOVES = (0.1, 0.12, 0.2)


class Sighting(NamedTuple):
    """What the examiner makes of a box.

    Attributes:
        box: where it looked.
        joint: the probability of a frontal knee joint, natural or replaced.
        replacement: the probability that such a joint is replaced.
        distance: from the training knees, whose own is about 1.
        move: across and down in sides of the box, and the log of a change of size, that would fit the joint.
    """

    box: Box
    joint: float = 1.0
    replacement: float = 0.0
    distance: float = 0.0
    move: Sequence[float] = (0.0, 0.0, 0.0)

    @property
    def is_replaced(self) -> bool:
        return self.replacement > _MAX_REPLACED

    @property
    def is_joint(self) -> bool:
        return self.joint >= _MIN_JOINT and (self.is_replaced or self.distance <= _MAX_DISTANCE)

    @property
    def is_well_framed(self) -> bool:
        return all(abs(move) <= limit for move, limit in zip(self.move, _READY_MADE_MOVES, strict=True))

    def moved(self) -> Box:
        """The box that would fit."""
        across, down, growth = np.clip(self.move, -0.4, 0.4).tolist()
        x, y, side = 0.5 + across, JOINT_ROW + down, float(np.exp(growth))
        return self.box.part(x - side / 2, y - side * JOINT_ROW, x + side / 2, y + side * (1 - JOINT_ROW))


class KneeLocator:
    """Finds frontal knees, natural or replaced.

    Args:
        weights: a bundle's ``models/knee_locator.pt``.
        device: where the networks run.
    """

    def __init__(self, weights: Path, device: str = "cpu") -> None:
        nets = LocatorNets()
        load_strictly(nets, weights)
        self.nets, self.device = fold_batch_norm(nets).to(device), device

    @torch.no_grad()
    def __call__(self, films: Sequence[Radiograph]) -> list[list[Sighting]]:
        """Each film's knees from image left to right, with boxes in its pixels. A ready-made crop is its own box."""
        wholes = [(film.pixels, Box.whole(film.pixels)) for film in films if _could_be_crop(film)]
        glances = iter(self._examine(wholes, both_ways=False))
        found = []
        for film in films:
            glance = next(glances) if _could_be_crop(film) else None
            is_crop = glance and glance.is_joint and glance.is_well_framed and not glance.is_replaced
            found.append([glance] if glance and is_crop else self._search(film))
        return found

    def _search(self, film: Radiograph) -> list[Sighting]:
        whole = Box.whole(film.pixels)
        shrink = min(1, _WORKING_SIDE / max(whole.width, whole.height * film.aspect))
        size = max(round(whole.height * film.aspect * shrink), 1), max(round(whole.width * shrink), 1)
        image = resize(torch.from_numpy(film.pixels)[None, None], size)[0, 0].numpy()
        knees: list[Sighting] = []
        for seen in sorted(self._settle(image, self._propose(image)), key=lambda it: (it.is_replaced, it.distance)):
            seen = seen._replace(box=seen.box.scaled(whole.width / size[1], whole.height / size[0]))
            if seen.is_joint and seen.is_well_framed and all(_are_a_pair(seen.box, knee.box) for knee in knees):
                is_crop = _could_be_crop(film) and seen.box.overlap(whole) > 0.7
                knees.append(seen._replace(box=whole) if is_crop else seen)
        return sorted(knees, key=lambda knee: knee.box.x0)

    def _propose(self, image: np.ndarray) -> list[Box]:
        """The scout's best boxes over all scales, no two of them alike."""
        low, high = np.percentile(image, (0.2, 99.8)).tolist()
        film = ((torch.from_numpy(image).to(self.device) - low) / (high - low or 1)).clamp(0, 1)[None, None]
        height, width = image.shape
        peaks = []
        side = min(width, 2.2 * height) * 1.1
        while side >= max((height * width) ** 0.5 * _SMALLEST_KNEE, 1.5 * SCOUT_BOX):
            peaks += self._peaks(film, side)
            side /= _SCALE_STEP
        boxes: list[Box] = []
        for _, box in sorted(peaks, reverse=True):
            if len(boxes) < _PROPOSALS and all(box.overlap(other) < 0.5 for other in boxes):
                boxes.append(box)
        return boxes

    def _peaks(self, film: torch.Tensor, side: float) -> list[tuple[float, Box]]:
        """Where the scout sees knees whose box has about this side."""
        # A whole number of strides and one pixel, so that a mirrored film is sampled at the same places.
        rows, columns = (max(round(length * SCOUT_BOX / side / SCOUT_STRIDE), 1) for length in film.shape[2:])
        level = resize(film, (rows * SCOUT_STRIDE + 1, columns * SCOUT_STRIDE + 1))
        down, across = (length // 2 for length in SCOUT_WINDOW)
        seen = local_contrast(F.pad(level, (across, across, down, down), mode="replicate"))
        plain, mirrored = self.nets.scout(torch.cat([seen, -seen, seen.flip(3), -seen.flip(3)])).chunk(2)
        scores = ((plain + mirrored.flip(3)) / 2).amax(0).sigmoid()
        is_peak = (scores == F.max_pool2d(scores, 3, 1, 1)) & (scores > _MIN_PROPOSAL)
        peaks = []
        for row, column in is_peak[0].nonzero().tolist():
            x = (column * SCOUT_STRIDE + 0.5) * film.shape[3] / level.shape[3]
            y = (row * SCOUT_STRIDE + 0.5) * film.shape[2] / level.shape[2] - JOINT_ROW * side
            peaks.append((float(scores[0, row, column]), Box(x - side / 2, y, x + side / 2, y + side)))
        return peaks

    def _settle(self, image: np.ndarray, boxes: list[Box]) -> list[Sighting]:
        """Move boxes to where the examiner wants them, dropping those that hold nothing or meet another."""
        for step in range(_SETTLING_STEPS):
            sightings = self._examine([(image, box) for box in boxes], both_ways=True)
            boxes = []
            for seen in sorted(sightings, key=lambda it: -it.joint):
                if seen.joint > (0.1 if step else 0.02) and all(seen.moved().overlap(other) < 0.8 for other in boxes):
                    boxes.append(seen.moved())
        return self._examine([(image, box) for box in boxes], both_ways=True)

    def _examine(self, places: list[tuple[np.ndarray, Box]], both_ways: bool) -> list[Sighting]:
        if not places:
            return []
        height, side = EXAMINER_WINDOW
        crops = torch.stack([box.cut(image, side) for image, box in places])
        crops = crops - crops.mean((2, 3), keepdim=True)
        crops = crops / crops.abs().amax((2, 3), keepdim=True).clamp(min=1e-30)
        crops = torch.where(is_negative(crops).view(-1, 1, 1, 1), -crops, crops)
        top = round(JOINT_ROW * side) - height // 2
        windows = normalize(crops[..., top : top + height, :]).to(self.device)
        logits, moves, features = self.nets.examiner(torch.cat([windows, windows.flip(3)]) if both_ways else windows)
        moves[len(places) :, 0] *= -1
        views = torch.cat([logits, self.nets.examiner.distance(features)[:, None], moves], 1)
        return [
            _sighting(box, view)
            for (_, box), view in zip(places, views.view(-1, len(places), 7).mean(0).cpu(), strict=True)
        ]


def _sighting(box: Box, view: torch.Tensor) -> Sighting:
    natural, replaced = view[:3].softmax(0)[[KNEE, REPLACED]].tolist()
    return Sighting(box, natural + replaced, replaced / (natural + replaced or 1), float(view[3]), view[4:].tolist())


def _could_be_crop(film: Radiograph) -> bool:
    return 0.8 <= film.pixels.shape[0] * film.aspect / film.pixels.shape[1] <= 1.25


def _are_a_pair(one: Box, other: Box) -> bool:
    """Knees on one film lie apart, and are about the same size."""
    return max(one.share_in(other), other.share_in(one)) < 0.3 and 2 / 3 < one.width / other.width < 3 / 2
