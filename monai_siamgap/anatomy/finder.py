"""Files to knees: each gets its side, and either its pixels or the reason why it has none."""

import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from monai.config import KeysCollection
from monai.transforms import Compose, MapTransform

from monai_siamgap.anatomy.examining import Detection
from monai_siamgap.anatomy.findings import FilmResult, Finding
from monai_siamgap.anatomy.locator import KneeLocator, Location, are_level
from monai_siamgap.anatomy.sides import Leg, knee_sides
from monai_siamgap.bundles import Bundle
from monai_siamgap.bundles.migration import LOCATOR
from monai_siamgap.compute.devices import device_lock
from monai_siamgap.compute.parallel import cores
from monai_siamgap.errors import ReasonCode, Refusal, UserError
from monai_siamgap.radiographs import Radiograph, read_radiograph
from monai_siamgap.radiographs.dicom import by_detector_spacing
from monai_siamgap.transforms import CROP_SIZE
from monai_siamgap.transforms.pixels import cut_box

MIN_KNEE_PIXELS = 96
# Of a knee's box, the joint and its margins; all of it but a sliver must be on the film.
_JOINT = (0.1, 0.39, 0.9, 0.68)

_REASONS = {
    ReasonCode.NO_KNEE: "no knee found in a frontal view; give an AP or PA film of the whole joint",
    ReasonCode.SECOND_KNEE: "a second leg's knee is cut off, not frontal or not found; give a frontal film of it",
    ReasonCode.REPLACED: "the knee looks replaced, and KL grades apply to natural joints only; check it by eye",
    ReasonCode.CUT_OFF: "the joint is cut off by the edge of the image; give the whole film",
    ReasonCode.TOO_SMALL: f"the knee is too small (under {MIN_KNEE_PIXELS} px wide); export the film at full size",
}

File = str | os.PathLike[str]


class LocateKneed(MapTransform):
    """The first step of a bundle's ``preprocessing``: it reads files, and cuts out their knees or says why not.

    The package's own routes call :meth:`find`, which gives every knee of a film. As a transform, for a host such as
    MONAI Label's stock app, it replaces the path of a film of one knee with the pixels ``[1, H, W]`` of that knee's
    box. Pixels pass unchanged.

    Args:
        keys: where the path is.
        bundle: the folder of the bundle that has the locator's weights.
    """

    def __init__(self, keys: KeysCollection, bundle: str) -> None:
        super().__init__(keys)
        self.weights, self._device = Bundle(bundle).model_file(LOCATOR), "cpu"

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        files = [key for key in self.key_iterator(data) if isinstance(data[key], str | os.PathLike)]
        return dict(data) | {key: self._only_knee(data[key]) for key in files}

    @cached_property
    def locator(self) -> KneeLocator:
        """Loaded on first use, since ready-made crops need none."""
        return KneeLocator(self.weights, self._device)

    def to(self, device: str) -> Self:
        """Load the locator on a device, now."""
        self._device, self.locator = device, KneeLocator(self.weights, device)
        return self

    def read(self, file: File) -> FilmResult:
        """A file's radiograph, or the reason why it has none. No knee is looked for yet."""
        return FilmResult.read(file, lambda path: read_radiograph(path, cores()))

    def find(self, file: File | FilmResult, locate: bool = True) -> FilmResult:
        """A file's knees, each with either its pixels or a reason. Without ``locate``, it is taken for a crop.

        The file may have been read already.
        """
        result = file if isinstance(file, FilmResult) else self.read(file)
        if (film := result.film) is None:
            return result
        with device_lock(self._device):
            location = self._located(film) if locate else Location(film, [Detection(film.frame)])
            findings = _findings(result.path, location)
            if not locate:  # the look tells medial from lateral and checks a stated side, but gives none
                findings[0] = knee = replace(findings[0], fibula=self.locator.glance(film).fibula)
                if knee.side:
                    ((side, source, conflicts),) = knee_sides(film, result.path, [Leg(knee.fibula)], False)
                    findings[0] = replace(knee, side=side, side_source=source, side_conflict=conflicts)
        return replace(result, film=location.film, findings=findings)

    def _located(self, film: Radiograph) -> Location:
        """Where the tags give the pixels two shapes, the knees' proportions choose."""
        found = self.locator(film)
        if (
            not _is_natural(found)
            and (other := by_detector_spacing(film))
            and _is_natural(again := self.locator(other))
        ):
            return again
        return found

    def _only_knee(self, file: File) -> torch.Tensor | None:
        knee, *others = self.find(file).findings
        if others:
            raise UserError("the film shows several knees; use siamgap predict, or the Label app of monai-siamgap")
        if knee.reason_code:
            raise Refusal(knee.reason_code, knee.reason)
        return knee.pixels


def locating_step(preprocessing: Callable) -> LocateKneed:
    """The step of a bundle's ``preprocessing`` that finds knees."""
    steps = preprocessing.flatten().transforms if isinstance(preprocessing, Compose) else [preprocessing]
    if not steps or not isinstance(steps[0], LocateKneed) or any(isinstance(it, LocateKneed) for it in steps[1:]):
        raise UserError("the bundle's preprocessing must start with its only LocateKneed; --no-locator switches it off")
    return steps[0]


def finder_of(bundle: Bundle, device: str = "cpu") -> LocateKneed:
    """A bundle's own :class:`LocateKneed`, for work that needs no grades."""
    return locating_step(bundle.build("preprocessing")).to(device)


def _is_natural(location: Location) -> bool:
    return bool(location.knees) and not any(knee.is_distorted for knee in location.knees)


def _findings(path: Path, location: Location) -> list[Finding]:
    """A finding for each leg from image left to right, whether or not its knee was found."""
    film, found, second_leg = location
    if not found:
        return [Finding().refused(_refusal(ReasonCode.NO_KNEE))]
    side_by_side = len(found) == 2 and are_level(found[0].box, found[1].box)
    knees: list[Detection | None] = list(found)
    if len(found) == 1 and (second_leg or film.tags.is_bilateral):
        # A leg that only the tag tells of stands opposite the fibula.
        place = second_leg or {"left": "right", "right": "left"}.get(found[0].fibula, "")
        knees.insert(0 if place == "left" else 1, None)
        side_by_side = bool(place)
    legs = [Leg(knee.fibula) if knee else Leg(has_knee=False) for knee in knees]
    findings = []
    for knee, (side, source, conflicts) in zip(knees, knee_sides(film, path, legs, side_by_side), strict=True):
        box = knee.box if knee else None
        finding = Finding(
            side=side,
            side_source=source,
            side_conflict=conflicts,
            box=box and box.within(film.frame).rounded(),
            whole_box=box,
        )
        if code := _obstacle(film, knee):
            finding = finding.refused(_refusal(code))
        elif knee:
            finding = replace(finding, pixels=_cut(film, knee), fibula=knee.fibula)
            finding = replace(finding, aspect=knee.aspect, is_distorted=knee.is_distorted)
        findings.append(finding)
    return findings


def _obstacle(film: Radiograph, knee: Detection | None) -> ReasonCode | None:
    if knee is None:
        return ReasonCode.SECOND_KNEE
    if knee.box.part(*_JOINT).share_in(film.frame) < 0.95:
        return ReasonCode.CUT_OFF
    if knee.is_replaced:
        return ReasonCode.REPLACED
    return ReasonCode.TOO_SMALL if knee.box.width < MIN_KNEE_PIXELS else None


def _refusal(code: ReasonCode) -> Refusal:
    return Refusal(code, _REASONS[code])


def _cut(film: Radiograph, knee: Detection) -> torch.Tensor:
    frame, pixels = film.frame, film.frame.of(film.pixels)
    if knee.box == frame:
        return torch.from_numpy(pixels)[None]
    return cut_box(pixels, knee.box.shifted(-frame.x0, -frame.y0), CROP_SIZE)
