"""The steps of grading for a program that runs the network itself, such as MONAI Label's stock app."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.config import KeysCollection
from monai.inferers import Inferer
from monai.transforms import MapTransform

from monai_siamgap.errors import UserError
from monai_siamgap.inference.finder import KneeFinder
from monai_siamgap.runtime.bundles import Bundle


class LoadKneed(MapTransform):
    """Replace the path of a film of one knee with that knee's standard crop.

    Raises:
        UserError: if the film has no knee to grade, or more than one.
    """

    def __init__(self, keys: KeysCollection, bundle: str) -> None:
        super().__init__(keys)
        self._finder = KneeFinder(Bundle(bundle))

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        loaded = dict(data)
        for key in self.key_iterator(data):
            ((reading,),) = self._finder.batches([data[key]])
            if len(reading.findings) > 1:
                raise UserError("the film shows several knees; use siamgap predict, or the Label app of monai-siamgap")
            if reading.findings[0].refusal:
                raise reading.findings[0].refusal
            loaded[key] = reading.findings[0].crop
        return loaded


class CheckedInferer(Inferer):
    """Runs a network only if it has the bundle's weights. A host that loads loosely would answer from random ones."""

    def __init__(self, bundle: str) -> None:
        self._weights = Bundle(bundle).network().state_dict()

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        loaded = network.state_dict()
        if not all(torch.equal(loaded[name].cpu(), weight) for name, weight in self._weights.items()):
            raise UserError("the network does not have the weights that the bundle's models/model.pt had at the start")
        return network(inputs, *args, **kwargs)
