"""Ignite handlers that pace a training, watch it, and keep its best weights."""

import copy
import logging
import math
import time
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from ignite.engine import Engine, Events
from tqdm import tqdm

from monai_siamgap.errors import UserError
from monai_siamgap.runtime.devices import keep_freed_memory
from monai_siamgap.runtime.distributed import gather, rank, world_size
from monai_siamgap.training.metrics import Predictions

logger = logging.getLogger(__name__)


class Curriculum:
    """Seeds each epoch, grows the network's resolution, and gives the network its correction for the sampling.

    Args:
        resolutions: each gets an equal share of the steps, and the trained network keeps the last. None leaves the
            network's own.
        calibrate: whether to correct for the sampling.
    """

    def __init__(self, resolutions: Sequence[int] | int | None, calibrate: bool) -> None:
        self.resolutions = [resolutions] if isinstance(resolutions, int) else resolutions
        self.calibrate = calibrate
        if self.resolutions and not all(isinstance(side, int) and side >= 16 for side in self.resolutions):
            raise UserError(f"resolutions must be whole numbers of 16 pixels or more, not {resolutions}")

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: engine.data_loader.set_epoch(engine.state.epoch))
        engine.add_event_handler(Events.ITERATION_STARTED | Events.COMPLETED, self._grow)

    def _start(self, engine: Any) -> None:
        keep_freed_memory()
        if self.calibrate:
            engine.network.calibration.log_prior.copy_(engine.data_loader.log_prior)

    def _grow(self, engine: Any) -> None:
        if self.resolutions:
            engine.network.resolution = self.at(engine.state.iteration, engine.state)

    def at(self, step: int, state: Any) -> int:
        """The resolution of a step, counted from 1."""
        if not self.resolutions:
            return 1
        return self.resolutions[math.ceil(step * len(self.resolutions) / (state.max_epochs * state.epoch_length)) - 1]


class Progress:
    """Shows the loss and the time left, and stops a run whose loss is not finite.

    The loss is summed on the device and read once a second, so that a step does not wait for it.

    Args:
        curriculum: its later steps are larger and slower, which the time left allows for.
    """

    def __init__(self, curriculum: Curriculum) -> None:
        self.curriculum = curriculum

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._plan)
        engine.add_event_handler(Events.EPOCH_STARTED, self._open)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._step)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._close)

    def _plan(self, engine: Any) -> None:
        steps = range(1, engine.state.max_epochs * engine.state.epoch_length + 1)
        self._work = [0, *accumulate(self.curriculum.at(step, engine.state) ** 2 for step in steps)]

    def _open(self, engine: Any) -> None:
        state = engine.state
        self._name = f"Epoch {state.epoch}/{state.max_epochs}"
        self._loss, self._steps = torch.zeros((), device=state.device), 0
        self._began = self._read = self._logged = time.monotonic()
        self._first = state.iteration
        layout = "{l_bar}{bar}| {n}/{total}{postfix}"
        self._bar = tqdm(
            desc=self._name, total=state.epoch_length, leave=False, disable=rank() > 0 or None, bar_format=layout
        )

    def _step(self, engine: Any) -> None:
        state = engine.state
        self._loss += state.output["loss"].detach()
        self._steps += 1
        self._bar.update()
        if time.monotonic() - self._read < 1 and self._steps < state.epoch_length:
            return
        self._read = time.monotonic()
        state.metrics["train_loss"] = loss = self._loss.item() / self._steps
        if not math.isfinite(loss):
            raise UserError(f"the loss is not finite in epoch {state.epoch}; start again with a lower --learning_rate")
        self._bar.set_postfix_str(f"loss {loss:.3f}, {self._time_left()}")
        if self._bar.disable and time.monotonic() - self._logged > 60:
            self._logged = time.monotonic()
            logger.info("%s, step %d/%d: %s", self._name, self._steps, state.epoch_length, self._time_left())

    def _close(self, engine: Engine) -> None:
        self._bar.close()
        shown = ("train_loss", "val_log_loss", "val_accuracy", "val_early_oa_auc")
        figures = [f"{name} {engine.state.metrics[name]:.3f}" for name in shown if name in engine.state.metrics]
        logger.info("%s: %s; %s", self._name, ", ".join(figures), self._time_left())

    def _time_left(self) -> str:
        began, now, end = (self._work[step] for step in (self._first, self._first + self._steps, -1))
        return f"about {tqdm.format_interval((time.monotonic() - self._began) * (end - now) / (now - began))} left"


class CollectPredictions:
    """Gathers an evaluator's logits into ``state.predictions``, and their figures into ``state.metrics``.

    Args:
        grades: the KL grade of each class.
    """

    def __init__(self, grades: list[int]) -> None:
        self.grades = grades
        self._logits: list[torch.Tensor] = []

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: self._logits.clear())
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self._logits.append(engine.state.output["pred"]))
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._score)

    def _score(self, engine: Any) -> None:
        logits = torch.empty(len(engine.data_loader.dataset), len(self.grades))
        for index, part in enumerate(gather(torch.cat(self._logits).cpu())):
            logits[index :: world_size()] = part
        if not logits.isfinite().all():
            raise UserError("the network's outputs are not finite; train it with a lower --learning_rate")
        engine.state.predictions = Predictions.of(logits, engine.data_loader.dataset.data, self.grades)
        engine.state.metrics = engine.state.predictions.metrics()


class Selection:
    """Copies validation figures to the trainer and, if asked, ends the run with the weights that validated best.

    Args:
        validator: the evaluator that ``ValidationHandler`` runs just before.
        keep_best: choose by validation log-loss, among epochs at the final resolution. Otherwise the last weights stay.
        curriculum: knows the final resolution.
    """

    def __init__(self, validator: Engine, keep_best: bool, curriculum: Curriculum) -> None:
        self.validator, self.keep_best, self.curriculum = validator, keep_best, curriculum
        self._best: dict[str, Any] = {"log_loss": math.inf}

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._compare)
        engine.add_event_handler(Events.COMPLETED, self._restore)

    def state_dict(self) -> dict[str, Any]:
        return self._best

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best = state

    def _compare(self, engine: Any) -> None:
        state, figures = engine.state, self.validator.state.metrics
        state.metrics = {"train_loss": state.metrics["train_loss"]}
        if self.validator.state.epoch != state.epoch:
            return
        state.metrics |= {f"val_{name}": value for name, value in figures.items()}
        final = self.curriculum.at(state.max_epochs * state.epoch_length, state)
        is_final = self.curriculum.at(state.iteration, state) == final
        if self.keep_best and is_final and figures["log_loss"] < self._best["log_loss"]:
            weights = copy.deepcopy(engine.network.state_dict())
            self._best = {"log_loss": figures["log_loss"], "epoch": state.epoch, "weights": weights}

    def _restore(self, engine: Any) -> None:
        if "weights" in self._best:
            engine.network.load_state_dict(self._best["weights"])
            logger.info("Keeping the weights of epoch %d, which validated best", self._best["epoch"])
