"""The one way from a file to its findings: read, locate, cut, grade."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import torch

from monai_siamgap.anatomy.joint_space import JointSpace
from monai_siamgap.anatomy.outliner import Outliner
from monai_siamgap.errors import ReasonCode, Refusal
from monai_siamgap.inference.finder import File, KneeFinder
from monai_siamgap.inference.finding import Finding, Reading
from monai_siamgap.inference.gradcam import Explanation, KneeGradCAM
from monai_siamgap.networks.weights import fold_batch_norm
from monai_siamgap.runtime.bundles import Bundle
from monai_siamgap.runtime.devices import choose_device
from monai_siamgap.runtime.pipeline import Pipeline


class Grader:
    """Grades the knees in radiograph files.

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
        self._network = fold_batch_norm(self.pipeline.network).to(self.device)
        self._finder = KneeFinder(self.bundle, self.device, locate)
        self._outliner = Outliner.from_weights(self.bundle.joint_space_weights, self.device)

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
                    graded = thread.submit(self._grade, [it for reading in batch for it in reading.findings], explain)
                    following = next(batches, None)
                    graded.result()
                    self._measure(batch)
                yield from batch
                if following is None:
                    return
                batch = following

    def grade(self, findings: Sequence[Finding]) -> None:
        """Give probabilities to findings whose ``pixels`` were cut elsewhere, such as from a reader's box."""
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            self._grade(findings, explain=False)

    @cached_property
    def _gradcam(self) -> KneeGradCAM:
        return KneeGradCAM(self._network)

    def _measure(self, batch: Sequence[Reading]) -> None:
        knees = [(it, reading.film) for reading in batch for it in reading.findings if it.probabilities]
        outlines = self._outliner(torch.stack([finding.crop for finding, _ in knees])) if knees else []
        for (finding, film), outline in zip(knees, outlines, strict=True):
            if outline.is_trusted and film and (box := finding.crop_box):
                finding.measured = JointSpace.measure(outline.margins, film, box, finding.fibula)

    def _grade(self, findings: Sequence[Finding], explain: bool) -> None:
        knees = [(finding, finding.pixels) for finding in findings if finding.pixels is not None]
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
            inputs = self.pipeline.prepare([pixels for _, pixels in knees]).to(self.device)
            rows = self.pipeline.probabilities(inputs, network).cpu()
        _, features, heats = passes[0]
        for index, (finding, _) in enumerate(knees):
            if rows[index].isfinite().all():
                finding.probabilities = dict(zip(self.bundle.grades, rows[index].tolist(), strict=True))
                finding.features, finding.heat = features[index].cpu(), None if heats is None else heats[index]
            else:
                finding.refusal = Refusal(ReasonCode.MODEL_FAILED, "the model's output is not finite; check its bundle")
