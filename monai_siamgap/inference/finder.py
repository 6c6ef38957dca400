"""Files to knees: each gets its side, and either its pixels or the reason why it has none."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch

from monai_siamgap.anatomy.examining import Detection
from monai_siamgap.anatomy.locator import KneeLocator, Location, are_level
from monai_siamgap.anatomy.sides import Leg, is_tagged_bilateral, knee_sides
from monai_siamgap.bundles.bundle import Bundle
from monai_siamgap.compute.devices import device_lock
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.inference.finding import FilmResult, Finding
from monai_siamgap.radiographs import Radiograph, read_radiograph
from monai_siamgap.transforms import CROP_SIZE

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


class KneeFinder:
    """Reads files and cuts out their knees, or says why not.

    Args:
        bundle: has the locator's weights.
        device: where the locator runs.
        locate: if false, every image counts as a ready-made crop, and nothing checks that it shows a knee.
    """

    def __init__(self, bundle: Bundle, device: str = "cpu", locate: bool = True) -> None:
        self._locator, self._device, self._locate = KneeLocator(bundle.locator_weights, device), device, locate

    def __call__(self, file: File) -> FilmResult:
        """One file's reading. A finding has either pixels or a refusal."""
        name = os.fspath(file)
        try:
            film = read_radiograph(file)
        except Refusal as refusal:  # a copy, since its traceback holds the file's pixels
            return FilmResult(Path(file), None, [Finding(name, Refusal(*refusal.args))])
        with device_lock(self._device):
            location = self._locator(film) if self._locate else Location(film, [Detection(film.frame)])
            findings = _findings(name, location)
            if not self._locate:  # the look only tells medial from lateral
                findings[0].fibula = self._locator.glance(film).fibula
        return FilmResult(Path(file), location.film, findings)

    def read(self, files: Iterable[File]) -> Iterator[FilmResult]:
        """Each file's reading, in order, from all cores."""
        return in_order(self, files)


def _findings(file: str, location: Location) -> list[Finding]:
    """A finding for each leg from image left to right, whether or not its knee was found."""
    film, found, second_leg = location
    if not found:
        return [Finding(file, _refusal(ReasonCode.NO_KNEE))]
    side_by_side = len(found) == 2 and are_level(found[0].box, found[1].box)
    knees: list[Detection | None] = list(found)
    if len(found) == 1 and (second_leg or is_tagged_bilateral(film)):
        # A leg that only the tag tells of stands opposite the fibula.
        place = second_leg or {"left": "right", "right": "left"}.get(found[0].fibula, "")
        knees.insert(0 if place == "left" else 1, None)
        side_by_side = bool(place)
    legs = [Leg(knee.fibula) if knee else Leg(has_knee=False) for knee in knees]
    findings = []
    for knee, (side, source) in zip(knees, knee_sides(film, Path(file), legs, side_by_side), strict=True):
        finding = Finding(file, side=side, side_source=str(source), box=knee and knee.box)
        if code := _obstacle(film, knee):
            finding.refusal = _refusal(code)
        elif knee:
            finding.pixels, finding.fibula = _cut(film, knee), knee.fibula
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
    return knee.box.shifted(-frame.x0, -frame.y0).cut(pixels, CROP_SIZE)
