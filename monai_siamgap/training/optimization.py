"""What an optimizer is given: its groups of parameters, and its schedule."""

from typing import Any

import torch
from torch import nn


def decay_groups(network: nn.Module) -> list[dict[str, Any]]:
    """Parameter groups in which biases and batch norm have no weight decay."""
    parameters = list(network.parameters())
    return [
        {"params": [it for it in parameters if it.ndim > 1]},
        {"params": [it for it in parameters if it.ndim <= 1], "weight_decay": 0.0},
    ]


def warm_up_and_decay(
    optimizer: torch.optim.Optimizer, steps: int, warm_up: float
) -> torch.optim.lr_scheduler.LambdaLR:
    """The learning rate rises linearly for the share ``warm_up`` of the steps, then falls linearly to zero."""
    rise = max(round(steps * warm_up), 1)
    return torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / rise, (steps - step) / max(steps - rise, 1))
    )
