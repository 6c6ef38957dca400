"""A bundle's steps from a knee's pixels to its probabilities. Every route grades through them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from monai.inferers import Inferer
from monai.transforms import Compose
from monai.utils import convert_to_tensor
from tqdm import tqdm

from monai_siamgap.anatomy.finder import locating_step
from monai_siamgap.bundles import Bundle
from monai_siamgap.bundles.configs import Config, with_references, without_modules
from monai_siamgap.bundles.migration import earlier_hashes
from monai_siamgap.errors import UserError
from monai_siamgap.files import file_digest, short_hash
from monai_siamgap.inference.inferers import tuned
from monai_siamgap.measurements.base import Measurement, Measurements
from monai_siamgap.networks import GradingNet
from monai_siamgap.records.models import SEVERITY_THRESHOLD, ModelInfo
from monai_siamgap.transforms import LoadCropd
from monai_siamgap.transforms.crop import StandardCrop, StandardizeCrop
from monai_siamgap.transforms.polarity import POLARITY_WEIGHTS

_BATCH = 16


class Pipeline:
    """What ``inference.yaml`` builds; :meth:`Bundle.pipeline` gives a bundle's own.

    Args:
        bundle: the folder with the weights.
        network: an untrained network, which gets them.
        preprocessing: starts with a :class:`LocateKneed`, which finds a file's knees. All its steps then take each
            knee's ``{"image": [1, H, W]}``, in any greys, to the network's input.
        inferer: runs the network on a batch.
        postprocessing: takes ``{"pred": [C]}`` from logits to probabilities.
        measurements: what is measured on each graded knee.
        config: the config that all this came from, with its overrides, which the version covers.

    Attributes:
        finder: the preprocessing's :class:`LocateKneed`.
        model: the grader's version, which the measurements are no part of.
    """

    def __init__(
        self,
        bundle: str,
        network: GradingNet,
        preprocessing: Callable,
        inferer: Callable,
        postprocessing: Callable,
        measurements: Sequence[Measurement] | None,
        config: Config,
    ) -> None:
        self.bundle = Bundle(bundle)
        self.network, self.finder = self.bundle.load_into(network), locating_step(preprocessing)
        self.preprocessing, self.inferer, self.postprocessing = preprocessing, inferer, postprocessing
        self.measurements = Measurements(measurements or ())
        self.model = self._identify(config)

    @property
    def version(self) -> str:
        """The bundle's version and a hash of all that decides a grade."""
        return self.model.version

    def _identify(self, config: Config) -> ModelInfo:
        """Comments, the order of ids, the bundle's place and the package's module paths do not count."""
        bundle = self.bundle
        weights, locator, polarity = map(file_digest, (bundle.weights, self.finder.weights, POLARITY_WEIGHTS))
        wiring = {name: part for name, part in config["pipeline"].items() if name != "measurements"}
        parts = with_references(config | {"bundle_root": None, "device": None}, wiring)
        content = [weights, locator, polarity, without_modules([wiring, parts])]
        return ModelInfo(
            f"{bundle.metadata['version']}+{short_hash(content)}",
            weights[:8],
            tuple(bundle.grades),
            "site_calibration" in bundle.metadata.get("validation", {}),
            earlier_hashes(config, weights, locator, polarity, bundle.root),
            float(bundle.metadata.get("severity_threshold", SEVERITY_THRESHOLD)),
        )

    def tuned_network(self, device: str | torch.device) -> GradingNet:
        """The network as grading runs it; see :func:`tuned`."""
        return tuned(self.network).to(device)

    def prepare(self, knees: Sequence[torch.Tensor]) -> tuple[torch.Tensor, list[StandardCrop]]:
        """Knees' pixels ``[1, H, W]`` to a batch for the network, and the standard crops to show and to measure."""
        prepared = [self.preprocessing({"image": knee}) for knee in knees]
        crops = [_standard_crop(knee, it.get("image_crop")) for it, knee in zip(prepared, knees, strict=True)]
        return torch.stack([_plain(it["image"]) for it in prepared]), crops

    def probabilities(self, batch: torch.Tensor, network: Callable) -> torch.Tensor:
        """``[B, C]``, by the pipeline's network or a stand-in that computes the same."""
        rows = torch.stack([_plain(self.postprocessing({"pred": it})["pred"]) for it in self.inferer(batch, network)])
        if rows.shape[1:] != (len(self.bundle.grades),) or (rows < 0).any() or ((rows.sum(1) - 1).abs() > 0.01).any():
            raise UserError("the bundle's postprocessing must give a probability for each grade; end it with softmax")
        return rows

    @torch.no_grad()
    def logits_of(self, crops: Sequence[Path], grades: list[int], network: GradingNet) -> torch.Tensor:
        """The log-probabilities of some grades for files of ready-made crops, by a copy of the pipeline's network."""
        load, device, rows = LoadCropd("image"), network.head.weight.device, []
        for start in tqdm(range(0, len(crops), _BATCH), "Grading knees", leave=False, disable=None):
            batch, _ = self.prepare([load({"image": file})["image"] for file in crops[start : start + _BATCH]])
            rows.append(PipelineInferer(self)(batch.to(device), network))
        return torch.cat(rows)[:, [self.bundle.grades.index(grade) for grade in grades]]


class PipelineInferer(Inferer):
    """A pipeline's inferer and postprocessing for an evaluator, which wants logits."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> torch.Tensor:
        # As a function, since a CheckedInferer would not find the bundle's weights in a tuned module.
        return self.pipeline.probabilities(inputs, partial(network)).clamp(min=1e-37).log()


def crop_steps(bundle: Bundle) -> Compose:
    """The steps of a bundle's ``preprocessing`` between finding a knee and cutting its patches."""
    return Compose(ConfigParser({"steps": bundle.crop_steps()}).get_parsed_content("steps"))


def _standard_crop(knee: torch.Tensor, made: StandardCrop | None) -> StandardCrop:
    """The preprocessing's own, unless an earlier step may have moved or mirrored it against the film."""
    return made if made and made.source is knee else StandardizeCrop().with_place(knee)


def _plain(data: Any) -> torch.Tensor:
    return convert_to_tensor(data, torch.float32, track_meta=False)
