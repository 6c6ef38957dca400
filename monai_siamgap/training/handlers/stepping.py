"""Handlers that shape the steps of a training."""

import math
from collections.abc import Sequence
from typing import Any

from ignite.engine import Events
from monai.engines import IterationEvents
from torch import nn

from monai_siamgap.errors import UserError


class SeedEpochs:
    """Seeds each epoch's batches anew, so that a resumed run goes on as if it had never stopped."""

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: engine.data_loader.set_epoch(engine.state.epoch))


class ResolutionSchedule:
    """Changes the resolution at which the network sees its input.

    Args:
        resolutions: each gets an equal share of the steps, and the trained network keeps the last. None leaves the
            network's own.
    """

    def __init__(self, resolutions: Sequence[int] | int | None) -> None:
        self.resolutions = [resolutions] if isinstance(resolutions, int) else resolutions
        if self.resolutions and not all(isinstance(side, int) and side >= 16 for side in self.resolutions):
            raise UserError(f"resolutions must be whole numbers of 16 pixels or more, not {resolutions}")

    def attach(self, engine: Any) -> None:
        if self.resolutions:
            engine.add_event_handler(Events.ITERATION_STARTED | Events.COMPLETED, self._set)

    def at(self, step: int, state: Any) -> int:
        """The resolution of a step, counted from 1; or 1 if it never changes."""
        if not self.resolutions:
            return 1
        return self.resolutions[math.ceil(step * len(self.resolutions) / (state.max_epochs * state.epoch_length)) - 1]

    def _set(self, engine: Any) -> None:
        engine.network.resolution = self.at(engine.state.iteration, engine.state)


class ClipGradients:
    """Limits the norm of each step's gradients to ``max_norm``, unless that is None."""

    def __init__(self, max_norm: float | None) -> None:
        self.max_norm = max_norm

    def attach(self, engine: Any) -> None:
        if self.max_norm:
            engine.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self._clip)

    def _clip(self, engine: Any) -> None:
        if engine.amp and engine.scaler:
            engine.scaler.unscale_(engine.optimizer)
        nn.utils.clip_grad_norm_(engine.network.parameters(), self.max_norm or math.inf)
