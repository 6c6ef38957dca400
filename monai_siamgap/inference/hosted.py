"""The parts of a pipeline that a host needs which reads the file and loads the weights itself, as MONAI Label does."""

import os
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

import torch
from monai.config import KeysCollection
from monai.inferers import Inferer
from monai.transforms import MapTransform

from monai_siamgap.bundles.bundle import Bundle
from monai_siamgap.errors import UserError
from monai_siamgap.inference.finder import File, KneeFinder


class LocateKneed(MapTransform):
    """Replace the path of a film of one knee with the pixels ``[1, H, W]`` of that knee's box. Pixels pass unchanged.

    Raises:
        UserError: if the film has no knee to grade, or more than one.
    """

    def __init__(self, keys: KeysCollection, bundle: str) -> None:
        super().__init__(keys)
        self.bundle = bundle

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        files = [key for key in self.key_iterator(data) if isinstance(data[key], str | os.PathLike)]
        return dict(data) | {key: self._knee_in(data[key]) for key in files}

    @cached_property
    def _finder(self) -> KneeFinder:
        return KneeFinder(Bundle(self.bundle))

    def _knee_in(self, file: File) -> torch.Tensor | None:
        reading = self._finder(file)
        if len(reading.findings) > 1:
            raise UserError("the film shows several knees; use siamgap predict, or the Label app of monai-siamgap")
        if reading.findings[0].refusal:
            raise reading.findings[0].refusal
        return reading.findings[0].pixels


class CheckedInferer(Inferer):
    """Refuses a module that lacks the bundle's weights, since a host that loads loosely would answer from random ones.

    Args:
        bundle: the bundle's folder.
        inferer: runs the network.
    """

    def __init__(self, bundle: str, inferer: Callable) -> None:
        self.bundle, self.inferer = bundle, inferer

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        if isinstance(network, torch.nn.Module):  # the package's own routes give a function around checked weights
            loaded = network.state_dict()
            if not all(torch.equal(loaded[name].cpu(), weight) for name, weight in self._weights.items()):
                raise UserError("the network does not have the weights of the bundle's models/model.pt")
        return self.inferer(inputs, network, *args, **kwargs)

    @cached_property
    def _weights(self) -> dict[str, torch.Tensor]:
        return Bundle(self.bundle).network().state_dict()
