"""Ways to run a network on a batch."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from torch import nn

from monai_siamgap.compute.acceleration import Accelerated
from monai_siamgap.compute.devices import cpu_has_bfloat16, fast_convolutions
from monai_siamgap.networks import GradingNet
from monai_siamgap.networks.weights import fold_batch_norm


def tuned(network: GradingNet) -> GradingNet:
    """A copy that computes the same more quickly, and cannot be trained or saved."""
    network = fold_batch_norm(network)
    first, *later = network.stages  # the first has the largest maps, so one patch's fill a core's cache
    network.stages = nn.ModuleList([Accelerated(first, together=1), *map(Accelerated, later)])
    return network


class FastInferer(Inferer):
    """Runs a network the quickest way that a CPU has. On CUDA, MONAI's trainer mixes precision itself.

    Args:
        bfloat16: mix precision, if the processor can.
        mirror: average the logits with those of the mirrored input. A patch pair gains nothing by that.
    """

    def __init__(self, bfloat16: bool = False, mirror: bool = False) -> None:
        self.bfloat16, self.mirror = bfloat16 and cpu_has_bfloat16(), mirror

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> torch.Tensor:
        with torch.autocast("cpu") if self.bfloat16 else fast_convolutions():
            logits = network(inputs, *args, **kwargs)
            return (logits + network(inputs.flip(3), *args, **kwargs)) / 2 if self.mirror else logits
