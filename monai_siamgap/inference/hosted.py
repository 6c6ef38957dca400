"""A check for a host that loads the weights itself, as MONAI Label's stock app does."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from monai.inferers import Inferer

from monai_siamgap.bundles import Bundle
from monai_siamgap.errors import UserError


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
