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

from monai_siamgap.bundles.bundle import Bundle
from monai_siamgap.bundles.configs import Config
from monai_siamgap.errors import UserError
from monai_siamgap.inference.inferers import tuned
from monai_siamgap.networks import GradingNet
from monai_siamgap.transforms import LoadCropd

_BATCH = 16
_TO_CROP = ["LocateKneed", "StandardizeCropd"]


class Pipeline:
    """What ``inference.yaml`` builds; :meth:`Bundle.pipeline` gives a bundle's own.

    Args:
        bundle: the folder with the weights.
        network: an untrained network, which gets them.
        preprocessing: takes ``{"image": [1, H, W]}``, a knee's box in any greys, to the network's input.
        inferer: runs the network on a batch.
        postprocessing: takes ``{"pred": [C]}`` from logits to probabilities.
        config: the config that all this came from, with its overrides, which the version covers.
    """

    def __init__(
        self,
        bundle: str,
        network: GradingNet,
        preprocessing: Callable,
        inferer: Callable,
        postprocessing: Callable,
        config: Config,
    ) -> None:
        self.bundle = Bundle(bundle)
        self.network, self.version = self.bundle.load_into(network), self.bundle.version_with(config)
        self.preprocessing, self.inferer, self.postprocessing = preprocessing, inferer, postprocessing

    def tuned_network(self, device: str | torch.device) -> GradingNet:
        """The network as grading runs it; see :func:`tuned`."""
        return tuned(self.network).to(device)

    def prepare(self, knees: Sequence[torch.Tensor], crops: Sequence[torch.Tensor] = ()) -> torch.Tensor:
        """Knees' pixels ``[1, H, W]`` to a batch for the network. Their standard ``crops`` save a step."""
        steps = self.preprocessing
        if crops and isinstance(steps, Compose) and [type(it).__name__ for it in steps.transforms[:2]] == _TO_CROP:
            knees, steps = crops, partial(steps, start=2) if len(steps.transforms) > 2 else dict
        return torch.stack([_plain(steps({"image": knee})["image"]) for knee in knees])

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
            batch = self.prepare([load({"image": file})["image"] for file in crops[start : start + _BATCH]])
            rows.append(PipelineInferer(self)(batch.to(device), network))
        return torch.cat(rows)[:, [self.bundle.grades.index(grade) for grade in grades]]


class PipelineInferer(Inferer):
    """A pipeline's inferer and postprocessing for an evaluator, which wants logits."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> torch.Tensor:
        return self.pipeline.probabilities(inputs, partial(network)).clamp(min=1e-37).log()


def crop_steps(bundle: Bundle) -> Compose:
    """The steps of a bundle's ``preprocessing`` between finding a knee and cutting its patches."""
    return Compose(ConfigParser({"steps": bundle.crop_steps()}).get_parsed_content("steps"))


def _plain(data: Any) -> torch.Tensor:
    return convert_to_tensor(data, torch.float32, track_meta=False)
