"""The one way from a file to its findings: read, locate, cut, grade."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import torch

from monai_siamgap.bundles.bundle import Bundle
from monai_siamgap.compute.devices import choose_device, device_lock
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.inference.finder import File, KneeFinder
from monai_siamgap.inference.finding import FilmResult, Finding
from monai_siamgap.inference.gradcam import Explanation, KneeGradCAM
from monai_siamgap.inference.pipeline import Pipeline
from monai_siamgap.measurements.joint_space import JointSpace
from monai_siamgap.measurements.outliner import Outliner

_SMALL_FILES, _SMALL_BYTES = 6, 200_000


def in_batches(files: Iterable[File]) -> Iterator[list[File]]:
    """A worker's share at a time: one film, or a few small files, for which each step then finds its cache warm."""
    for is_small, run in groupby(files, _is_small):
        while batch := list(islice(run, _SMALL_FILES if is_small else 1)):
            yield batch


def _is_small(file: File) -> bool:
    try:
        return Path(file).stat().st_size <= _SMALL_BYTES
    except (OSError, ValueError):  # it gets a row that says so
        return True


class Grader:
    """Grades the knees in radiograph files. Threads may share one.

    Args:
        bundle: a bundle, its folder, or its pipeline. By default, the installed one.
        device: by default CUDA if there is one, else the CPU.
        locate: if false, every image counts as a ready-made crop, and nothing checks that it shows a knee.
    """

    def __init__(
        self, bundle: Bundle | Pipeline | File | None = None, device: str | None = None, locate: bool = True
    ) -> None:
        if not isinstance(bundle, Pipeline):
            bundle = (bundle if isinstance(bundle, Bundle) else Bundle(bundle)).pipeline()
        self.pipeline, self.bundle = bundle, bundle.bundle
        self.device, self.locate = choose_device(device), locate
        self._network = self.pipeline.tuned_network(self.device)
        self._gradcam = KneeGradCAM(self._network)
        self._finder = KneeFinder(self.bundle, self.device, locate)
        self._outliner = Outliner.from_weights(self.bundle.joint_space_weights, self.device)

    def __call__(self, file: File, explain: bool = False) -> list[Finding]:
        """One file's findings, from image left to right. With ``explain``, graded knees get a Grad-CAM map."""
        return self._read([file], explain)[0].findings

    def read(self, files: File | Iterable[File], explain: bool = False) -> Iterator[FilmResult]:
        """Each file's reading, in order, from all cores. Only a few images for each core are in memory at a time."""
        batches = in_batches([files] if isinstance(files, str | os.PathLike) else files)
        for readings in in_order(partial(self._read, explain=explain), batches):
            yield from readings

    def grade(self, findings: Sequence[Finding]) -> None:
        """Give probabilities to findings whose ``pixels`` were cut elsewhere, such as from a reader's box."""
        with device_lock(self.device):
            self._grade(findings, explain=False)

    def _read(self, files: Sequence[File], explain: bool) -> list[FilmResult]:
        readings = list(map(self._finder, files))
        with device_lock(self.device):
            self._grade([finding for reading in readings for finding in reading.findings], explain)
            self._measure(readings)
        return readings

    def _measure(self, readings: Sequence[FilmResult]) -> None:
        knees = [(it, reading.film) for reading in readings for it in reading.findings if it.probabilities]
        crops = [finding.crop for finding, _ in knees if finding.crop is not None]
        for (finding, film), outline in zip(knees, self._outliner(torch.stack(crops)) if knees else [], strict=True):
            if outline.is_trusted and film and (box := finding.crop_box):
                finding.measured = JointSpace.measure(outline.margins, film, box, finding.fibula)

    def _grade(self, findings: Sequence[Finding], explain: bool) -> None:
        knees = [(it, it.pixels, it.crop) for it in findings if it.pixels is not None and it.crop is not None]
        if not knees:
            return
        passes: list[Explanation] = []

        def network(inputs: torch.Tensor) -> torch.Tensor:
            """Of an inferer's passes, such as mirrored ones, the first gives the features and the maps."""
            if explain and not passes:
                passes.append(self._gradcam.explain(inputs))
            else:
                features = self._network.forward_features(inputs)
                passes.append(Explanation(self._network.forward_head(features), features, None))
            return passes[-1].logits

        with torch.no_grad():
            inputs = self.pipeline.prepare([it[1] for it in knees], [it[2] for it in knees]).to(self.device)
            rows = self.pipeline.probabilities(inputs, network).cpu()
        _, features, heats = passes[0]
        for index, (finding, *_) in enumerate(knees):
            if rows[index].isfinite().all():
                finding.probabilities = dict(zip(self.bundle.grades, rows[index].tolist(), strict=True))
                finding.features, finding.heat = features[index].cpu(), None if heats is None else heats[index]
            else:
                finding.refusal = Refusal(ReasonCode.MODEL_FAILED, "the model's output is not finite; check its bundle")
