"""Finding the knees on a film, however it is turned, and framing them as the OAI crops are."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from monai_siamgap.anatomy.examining import Detection, examine, reframed, settle
from monai_siamgap.anatomy.legs import second_leg
from monai_siamgap.anatomy.locator_nets import LocatorNets
from monai_siamgap.anatomy.scouting import propose
from monai_siamgap.compute.acceleration import Accelerated
from monai_siamgap.networks.weights import fold_batch_norm, load_strictly
from monai_siamgap.radiographs.radiograph import Radiograph
from monai_siamgap.records.boxes import Box
from monai_siamgap.transforms.pixels import resize

_WORKING_SIDE = 1200  # pixels; enough for the smallest knee that is looked for
_NEARLY_SQUARE = (1 / 1.15, 1.15 * 1.08)  # unbent knees measure 8 % taller than the OAI's flexed ones
_READY_MADE_MOVES = (0.1, 0.12, 0.14, 0.23)
_SURE_JOINT, _SURE_DISTANCE = 0.9, 2.3


class Location(NamedTuple):
    """What the locator found on a film.

    Attributes:
        film: the film, turned so that its knees stand upright.
        knees: from image left to right, with boxes in that film's pixels.
        second_leg: beside a lone knee, the side of the image (``left`` or ``right``) on which another leg stands.
    """

    film: Radiograph
    knees: list[Detection]
    second_leg: str = ""


class KneeLocator:
    """Finds frontal knees, natural or replaced. Mirroring or inverting a film does not change what is found.

    Args:
        weights: a bundle's ``models/knee_locator.pt``.
        device: where the networks run.
    """

    def __init__(self, weights: Path, device: str = "cpu") -> None:
        with torch.random.fork_rng([]):  # a training's random numbers must not depend on whether it checks its crops
            nets = LocatorNets()
        load_strictly(nets, weights)
        self.nets = fold_batch_norm(nets).to(device)
        self.nets.examiner.trunk = Accelerated(self.nets.examiner.trunk)
        self.nets.scout.layers = Accelerated(self.nets.scout.layers, together=4, any_size=True)

    @torch.no_grad()
    def __call__(self, film: Radiograph) -> Location:
        """A film's knees. A ready-made crop is its own box."""
        return self._as_crop(film) or self._in_any_turn(film)

    @torch.no_grad()
    def glance(self, film: Radiograph) -> Detection:
        """What a whole picture shows, taken for a knee's box."""
        image = _working_image(film) if film.frame.width > _WORKING_SIDE else film.frame.of(film.pixels)
        return examine(self.nets.examiner, image, [Box.whole(image)])[0]

    def _as_crop(self, film: Radiograph) -> Location | None:
        if not _could_be_crop(film):
            return None
        seen = self.glance(film)
        if not (seen.is_joint and _is_ready_made(seen)):
            return None
        fitted = seen._replace(box=film.frame).moved()
        return Location(film, [seen._replace(box=film.frame, aspect=film.aspect * fitted.height / fitted.width)])

    def _in_any_turn(self, film: Radiograph) -> Location:
        """The film stays as it is, unless its knees are doubtful and another turn shows one beyond doubt."""
        upright = self._search(film)
        if _doubt(upright) < 1:
            return upright
        best = min((self._as_crop(it) or self._search(it) for it in map(film.turned, (1, 2, 3))), key=_doubt)
        return best if _doubt(best) < 1 else upright

    def _search(self, film: Radiograph) -> Location:
        frame, image = film.frame, _working_image(film)
        detections = settle(self.nets.examiner, image, propose(self.nets.scout, image))
        knees: list[Detection] = []
        for seen in sorted(detections, key=lambda it: (it.is_replaced, it.distance)):
            if seen.is_joint and all(_are_a_pair(seen.box, knee.box) for knee in knees):
                knees.append(seen)
        beside = _beside(image, knees[0].box, detections) if len(knees) == 1 else ""
        for index, knee in enumerate(knees):
            box = _proportioned(knee.box, film).scaled(frame.width / image.shape[1], frame.height / image.shape[0])
            knees[index] = knee._replace(box=box.shifted(frame.x0, frame.y0), aspect=knee.box.height / knee.box.width)
        return Location(film, sorted(knees, key=lambda knee: knee.box.x0), beside)


def are_level(one: Box, other: Box) -> bool:
    """Whether two knees stand at about one height, as a patient's do."""
    return abs(one.y0 + one.y1 - other.y0 - other.y1) < one.height


def _working_image(film: Radiograph) -> np.ndarray:
    """The picture with square pixels, and no larger than it needs to be."""
    frame = film.frame
    shrink = min(1, _WORKING_SIDE / max(frame.width, frame.height * film.aspect))
    size = max(round(frame.height * film.aspect * shrink), 1), max(round(frame.width * shrink), 1)
    return resize(torch.from_numpy(frame.of(film.pixels))[None, None], size)[0, 0].numpy()


def _could_be_crop(film: Radiograph) -> bool:
    return 0.8 <= film.frame.height * film.aspect / film.frame.width <= 1.25


def _is_ready_made(seen: Detection) -> bool:
    return all(abs(move) <= limit for move, limit in zip(seen.move, _READY_MADE_MOVES, strict=True))


def _doubt(found: Location) -> float:
    """Under 1 if one of the knees is beyond doubt. Implants lie far from the training knees by nature."""
    sure = [knee for knee in found.knees if knee.joint > _SURE_JOINT]
    return min((0.99 if knee.is_replaced else knee.distance / _SURE_DISTANCE for knee in sure), default=math.inf)


def _are_a_pair(one: Box, other: Box) -> bool:
    """Knees on one film lie apart, and are about the same size."""
    return max(one.share_in(other), other.share_in(one)) < 0.3 and 2 / 3 < one.width / other.width < 3 / 2


def _beside(image: np.ndarray, knee: Box, detections: Sequence[Detection]) -> str:
    """The side on which a rejected box, or else the film's brightness, shows a second leg."""
    for seen in detections:
        if seen.joint > 0.3 and seen.fibula and _are_a_pair(seen.box, knee) and are_level(knee, seen.box):
            return "left" if seen.box.x0 < knee.x0 else "right"
    return second_leg(image, knee)


def _proportioned(box: Box, film: Radiograph) -> Box:
    """A square box, unless the knee's shape shows that a film without spacing was squashed or stretched."""
    aspect = box.height / box.width
    return reframed(box, 1, 1 / aspect) if film.has_spacing or _NEARLY_SQUARE[0] < aspect < _NEARLY_SQUARE[1] else box
