"""The one way from a file to its findings: read, locate, cut, grade, measure."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import torch

from monai_siamgap.anatomy import FilmResult, Finding
from monai_siamgap.anatomy.finder import File
from monai_siamgap.bundles import Bundle
from monai_siamgap.compute.devices import choose_device, device_lock
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.inference.gradcam import Explanation, KneeGradCAM
from monai_siamgap.inference.patch_features import patch_features, watch_patches
from monai_siamgap.inference.pipeline import Pipeline
from monai_siamgap.records.boxes import Box

_SMALL_FILES, _SMALL_BYTES = 6, 200_000
_NOT_FINITE = Refusal(ReasonCode.MODEL_FAILED, "the model's output is not finite; check its bundle")


def in_batches(files: Iterable[File]) -> Iterator[list[File]]:
    """Group small files into batches, for which each step finds its cache warm. A large film goes alone."""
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
        watch_patches(self._network)
        self._gradcam = KneeGradCAM(self._network)
        self.pipeline.finder.to(self.device)
        self.pipeline.measurements.to(self.device)

    def __call__(self, file: File, explain: bool = False) -> list[Finding]:
        """One file's findings, from image left to right. With ``explain``, graded knees get a Grad-CAM map."""
        return self.examine([file], explain)[0].findings

    def read(self, files: File | Iterable[File], explain: bool = False) -> Iterator[FilmResult]:
        """Each file's result, in order, from all cores. Only a few images for each core are in memory at a time.

        A bad file is refused. A fault of the machine's, such as a disk's error, is raised.
        """
        batches = in_batches([files] if isinstance(files, str | os.PathLike) else files)
        for results in in_order(partial(self.examine, explain=explain), batches):
            yield from results

    def grade(self, findings: Sequence[Finding], explain: bool = False) -> list[Finding]:
        """The same findings, with grades for those that have ``pixels``. These may be of a box that a reader drew."""
        pixels = {index: it.pixels for index, it in enumerate(findings) if it.pixels is not None}
        graded = list(findings)
        if not pixels:
            return graded
        with torch.no_grad(), patch_features() as patches:
            inputs, crops = self.pipeline.prepare(list(pixels.values()))
            rows, (_, features, heats) = self._infer(inputs, explain)
        for row, (index, crop) in enumerate(zip(pixels, crops, strict=True)):
            knee = findings[index]
            if not rows[row].isfinite().all():
                graded[index] = knee.refused(_NOT_FINITE)
                continue
            graded[index] = replace(
                knee.graded(self.bundle.grades, rows[row].tolist()),
                crop=crop.pixels,
                crop_box=knee.whole_box and Box(*(round(edge, 3) for edge in knee.whole_box.part(*crop.inside))),
                features=features[row].cpu(),
                patch_features=patches[0][row].cpu() if patches else None,
                heat=None if heats is None else heats[row],
            )
        return graded

    def examine(self, files: Sequence[File | FilmResult], explain: bool = False) -> list[FilmResult]:
        """:meth:`read` for one batch, in this thread. The files may have been read already."""
        found = [self.pipeline.finder.find(file, self.locate) for file in files]
        graded = iter(self.grade([knee for it in found for knee in it.findings], explain))
        return [self._measured(it, islice(graded, len(it.findings))) for it in found]

    def _measured(self, result: FilmResult, knees: Iterable[Finding]) -> FilmResult:
        film, measure = result.film, self.pipeline.measurements
        with device_lock(self.device):
            findings = [measure(knee, film) if film and knee.grade is not None else knee for knee in knees]
        return replace(result, findings=findings, measurements=measure.infos)

    def _infer(self, inputs: torch.Tensor, explain: bool) -> tuple[torch.Tensor, Explanation]:
        """The probabilities. Of an inferer's passes, such as mirrored ones, the first gives the features and maps."""
        passes: list[Explanation] = []

        def network(inputs: torch.Tensor) -> torch.Tensor:
            if explain and not passes:
                passes.append(self._gradcam.explain(inputs))
            else:
                features = self._network.forward_features(inputs)
                passes.append(Explanation(self._network.forward_head(features), features, None))
            return passes[-1].logits

        with device_lock(self.device):
            return self.pipeline.probabilities(inputs.to(self.device), network).cpu(), passes[0]
