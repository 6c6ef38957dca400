"""Trained networks: loading and averaging their weights, and making them quicker to run."""

import copy
import pickle
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from monai_siamgap.errors import UserError
from monai_siamgap.networks.backbones import Backbone

Network = TypeVar("Network", bound=nn.Module)


def load_strictly(network: nn.Module, weights: Path) -> None:
    """Load a state dict that fits exactly, and put the network in evaluation mode."""
    if not weights.is_file():
        raise UserError(f"the bundle has no weights at {weights}")
    try:
        network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    except (RuntimeError, TypeError, EOFError, OSError, pickle.UnpicklingError) as error:
        raise UserError(f"{weights} is damaged, or does not fit the bundle's network") from error
    network.eval()


def mean_weights(networks: Sequence[nn.Module]) -> dict[str, torch.Tensor]:
    """The mean of like networks' states, with the first one's calibration.

    It is a good network only if all were fine-tuned from the same weights (Wortsman et al., arXiv:2203.05482).
    """
    states = [network.state_dict() for network in networks]
    return {
        name: torch.stack([state[name].cpu() for state in states]).mean(0)
        if value.is_floating_point() and not name.startswith("calibration.")
        else value
        for name, value in states[0].items()
    }


def fold_batch_norm(network: Network) -> Network:
    """A copy for inference, with each batch norm folded into the convolution that is declared just before it."""
    network = copy.deepcopy(network).eval()
    # Another library's layers may run in any order.
    foreign = {layer for it in network.modules() if isinstance(it, Backbone) for layer in it.modules()}
    for parent in [it for it in network.modules() if it not in foreign]:
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return network
