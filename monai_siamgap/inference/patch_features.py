"""Seeing the features of each patch before a network fuses them, from any thread and through any copy of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import nn

from monai_siamgap.networks.siamese_gap import Fusion

_SEEN: ContextVar[list[torch.Tensor]] = ContextVar("seen")


def watch_patches(network: nn.Module) -> None:
    """Have a network report to :func:`patch_features`. One that reads the whole crop has nothing to report."""
    for fusion in (it for it in network.modules() if isinstance(it, Fusion)):
        fusion.register_forward_pre_hook(_keep)


@contextmanager
def patch_features() -> Iterator[list[torch.Tensor]]:
    """Collects ``[B, 2, F]`` for each pass that this thread makes through a watched network."""
    seen: list[torch.Tensor] = []
    token = _SEEN.set(seen)
    try:
        yield seen
    finally:
        _SEEN.reset(token)


def _keep(_: nn.Module, inputs: tuple[torch.Tensor]) -> None:
    _SEEN.get([]).append(inputs[0].detach())
