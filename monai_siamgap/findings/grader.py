"""The one way from a file to its findings: read, locate, cut, grade."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import torch

from monai_siamgap.anatomy.locator import KneeLocator, Sighting
from monai_siamgap.anatomy.sides import knee_sides
from monai_siamgap.bundles import Bundle
from monai_siamgap.devices import choose_device, fast_convolutions
from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.findings.finding import Finding, Reading
from monai_siamgap.findings.gradcam import KneeGradCAM
from monai_siamgap.networks.weights import fold_batch_norm
from monai_siamgap.radiographs import Radiograph, read_radiograph
from monai_siamgap.radiographs.boxes import Box
from monai_siamgap.transforms import CROP_SIZE, CutPatchPair, StandardizeCrop

MIN_KNEE_PIXELS = 96
_BATCH_FILES, _BATCH_PIXELS = 16, 2_000_000
# Of a knee's box, the joint and its margins; all of it but a sliver must be on the film.
_JOINT = (0.1, 0.45, 0.9, 0.68)

NO_KNEE = "no knee found in a frontal view; lateral and skyline views and other parts are not graded"
REPLACED = "the knee looks replaced, and KL grades apply to natural joints only"
CUT_OFF = "the joint is cut off by the edge of the image; give the whole film"
TOO_SMALL = f"the knee is too small (under {MIN_KNEE_PIXELS} px wide); export the film at full size"

File = str | os.PathLike[str]


class KneeFinder:
    """Reads files and cuts out their knees as standard crops, or says why not.

    Args:
        bundle: has the locator's weights.
        device: where the locator runs.
        locate: if false, every image counts as a ready-made crop, and nothing checks that it shows a knee.
    """

    def __init__(self, bundle: Bundle, device: str = "cpu", locate: bool = True) -> None:
        self._locator = KneeLocator(bundle.locator_weights, device) if locate else None

    def batches(self, files: Iterable[File]) -> Iterator[list[Reading]]:
        """The files' readings in order, a few at a time. A finding has either a crop or a reason."""
        batch: list[Reading] = []
        for index, file in enumerate(files):
            try:
                batch.append(Reading(Path(file), read_radiograph(file), [Finding(os.fspath(file))]))
            except Refusal as refusal:
                batch.append(Reading(Path(file), None, [Finding(os.fspath(file), Refusal(*refusal.args))]))
            pixels = sum(reading.film.pixels.size for reading in batch if reading.film)
            if not index or len(batch) == _BATCH_FILES or pixels > _BATCH_PIXELS:  # the first result comes at once
                yield self._find(batch)
                batch = []
        if batch:
            yield self._find(batch)

    def _find(self, batch: list[Reading]) -> list[Reading]:
        read = [(reading, reading.film) for reading in batch if reading.film]
        films = [film for _, film in read]
        found = self._locator(films) if self._locator else [[Sighting(Box.whole(film.pixels))] for film in films]
        for (reading, film), knees in zip(read, found, strict=True):
            file = reading.findings[0].file
            sides = knee_sides(film, reading.path, [knee.box for knee in knees])
            findings = [self._cut(file, film, knee, *side) for knee, side in zip(knees, sides, strict=True)]
            reading.findings = findings or [Finding(file, Refusal(ReasonCode.NO_KNEE, NO_KNEE))]
        return batch

    def _cut(self, file: str, film: Radiograph, knee: Sighting, side: str, side_source: str) -> Finding:
        finding, whole = Finding(file, side=side, side_source=side_source, box=knee.box), Box.whole(film.pixels)
        if knee.is_replaced:
            finding.refusal = Refusal(ReasonCode.REPLACED, REPLACED)
        elif knee.box.part(*_JOINT).share_in(whole) < 0.95:
            finding.refusal = Refusal(ReasonCode.CUT_OFF, CUT_OFF)
        elif knee.box.width < MIN_KNEE_PIXELS:
            finding.refusal = Refusal(ReasonCode.TOO_SMALL, TOO_SMALL)
        else:
            finding.crop = StandardizeCrop()(film.pixels if knee.box == whole else knee.box.cut(film.pixels, CROP_SIZE))
        return finding


class Grader:
    """Grades the knees in radiograph files.

    Args:
        bundle: a bundle or its folder. By default, the installed one.
        device: by default CUDA if there is one, else the CPU.
        locate: if false, every image counts as a ready-made crop, and nothing checks that it shows a knee.
    """

    def __init__(self, bundle: Bundle | File | None = None, device: str | None = None, locate: bool = True) -> None:
        self.bundle = bundle if isinstance(bundle, Bundle) else Bundle(bundle)
        self.device, self.locate = choose_device(device), locate
        self._network = fold_batch_norm(self.bundle.network()).to(self.device)
        self._finder = KneeFinder(self.bundle, self.device, locate)

    def __call__(self, file: File, explain: bool = False) -> list[Finding]:
        """One file's findings, from image left to right. With ``explain``, graded knees get a Grad-CAM map."""
        return next(self.read(file, explain)).findings

    def read(self, files: File | Iterable[File], explain: bool = False) -> Iterator[Reading]:
        """Each file's reading, in order. Only a few images are in memory at a time."""
        batches = self._finder.batches([files] if isinstance(files, str | os.PathLike) else files)
        batch: list[Reading] = []
        # The network works in a thread while the next files are read. Reading stays here: it changes global logging.
        with ThreadPoolExecutor(1) as thread:
            while True:
                # cuDNN's default precision, TF32, can move a probability by more than 0.001.
                with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                    graded = thread.submit(self._grade, batch, explain)
                    following = next(batches, None)
                    graded.result()
                yield from batch
                if following is None:
                    return
                batch = following

    @cached_property
    def _gradcam(self) -> KneeGradCAM:
        return KneeGradCAM(self._network)

    def _grade(self, batch: Sequence[Reading], explain: bool) -> None:
        findings = [finding for reading in batch for finding in reading.findings]
        knees = [(finding, finding.crop) for finding in findings if finding.crop is not None]
        if not knees:
            return
        pairs = CutPatchPair(self._network.whole_crop)(torch.stack([crop for _, crop in knees]).to(self.device))
        with torch.no_grad(), fast_convolutions():
            logits, heats = self._gradcam(pairs) if explain else (self._network(pairs), [None] * len(knees))
        for (finding, _), probabilities, heat in zip(knees, logits.softmax(1), heats, strict=True):
            if probabilities.isfinite().all():
                finding.probabilities = dict(zip(self.bundle.grades, probabilities.tolist(), strict=True))
                finding.heat = heat
            else:
                finding.refusal = Refusal(
                    ReasonCode.MODEL_FAILED, "the model's output is not finite; reinstall its bundle"
                )
