"""Handlers that watch a training."""

import logging
import math
import time
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from ignite.distributed import get_rank
from ignite.engine import Engine, Events
from monai.engines import IterationEvents
from tqdm import tqdm

from monai_siamgap.errors import UserError
from monai_siamgap.training.handlers.stepping import ResolutionSchedule

logger = logging.getLogger(__name__)


class _LossReader:
    """Sums an epoch's loss on the device, and reads its mean once a second, so that a step does not wait for it."""

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self._reset)
        engine.add_event_handler(IterationEvents.LOSS_COMPLETED, self._add)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._poll)

    def read(self, engine: Any, loss: float) -> None:
        raise NotImplementedError

    def _reset(self, engine: Any) -> None:
        self._sum, self._steps, self._read = torch.zeros((), device=engine.state.device), 0, time.monotonic()

    def _add(self, engine: Any) -> None:
        self._sum += engine.state.output["loss"].detach()
        self._steps += 1

    def _poll(self, engine: Any) -> None:
        if time.monotonic() - self._read >= 1 or self._steps == engine.state.epoch_length:
            self._read = time.monotonic()
            self.read(engine, self._sum.item() / self._steps)


class MeanLoss(_LossReader):
    """Keeps the epoch's mean loss in ``state.metrics["train_loss"]``."""

    def read(self, engine: Any, loss: float) -> None:
        engine.state.metrics["train_loss"] = loss


class StopOnNaN(_LossReader):
    """Fails a run whose loss is not finite. Ignite's ``TerminateOnNan`` would end it as if it had finished."""

    def read(self, engine: Any, loss: float) -> None:
        if not math.isfinite(loss):
            epoch = engine.state.epoch
            raise UserError(f"the loss is not finite in epoch {epoch}; start again with a lower --learning_rate")


class ValidationMetrics:
    """Gives a trainer the metrics of the ``validator`` as ``val_*``, in the epochs in which that has run."""

    def __init__(self, validator: Engine) -> None:
        self.validator = validator

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._copy)

    def _copy(self, engine: Engine) -> None:
        for name, value in self.validator.state.metrics.items():
            key = f"val_{name.removeprefix('val_')}"
            if self.validator.state.epoch == engine.state.epoch:
                engine.state.metrics[key] = value
            else:
                engine.state.metrics.pop(key, None)


class Progress:
    """Shows the steps, the main metrics and the time left.

    Args:
        resolutions: as for :class:`ResolutionSchedule`. Larger steps are slower, which the time left allows for.
    """

    def __init__(self, resolutions: Sequence[int] | int | None = None) -> None:
        self.schedule = ResolutionSchedule(resolutions)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._plan)
        engine.add_event_handler(Events.EPOCH_STARTED, self._open)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._step)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._close)

    def _plan(self, engine: Any) -> None:
        steps = range(1, engine.state.max_epochs * engine.state.epoch_length + 1)
        self._work = [0, *accumulate(self.schedule.at(step, engine.state) ** 2 for step in steps)]

    def _open(self, engine: Any) -> None:
        state = engine.state
        self._name, self._first = f"Epoch {state.epoch}/{state.max_epochs}", state.iteration
        self._began = self._logged = time.monotonic()
        layout, hidden = "{l_bar}{bar}| {n}/{total}{postfix}", get_rank() > 0 or None
        self._bar = tqdm(desc=self._name, total=state.epoch_length, leave=False, disable=hidden, bar_format=layout)

    def _step(self, engine: Any) -> None:
        state = engine.state
        self._bar.set_postfix_str(self._status(state, "train_loss"), refresh=False)
        self._bar.update()
        if self._bar.disable and time.monotonic() - self._logged > 60:
            self._logged, step = time.monotonic(), state.iteration - self._first
            logger.info("%s, step %d/%d: %s", self._name, step, state.epoch_length, self._status(state))

    def _close(self, engine: Engine) -> None:
        self._bar.close()
        shown = ("train_loss", "val_log_loss", "val_accuracy", "val_early_oa_auc")
        logger.info("%s: %s", self._name, self._status(engine.state, *shown))

    def _status(self, state: Any, *metrics: str) -> str:
        began, now, end = (self._work[step] for step in (self._first, state.iteration, -1))
        left = tqdm.format_interval((time.monotonic() - self._began) * (end - now) / (now - began))
        return ", ".join(
            [*(f"{it} {state.metrics[it]:.3f}" for it in metrics if it in state.metrics), f"about {left} left"]
        )
