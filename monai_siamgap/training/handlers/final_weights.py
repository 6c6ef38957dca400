"""Handlers that turn a training's last weights into its result. They act in the order in which they are attached."""

import copy
import logging
import math
from collections.abc import Sequence
from typing import Any

from ignite.engine import Engine, Events

from monai_siamgap.bundles.bundle import open_bundles
from monai_siamgap.errors import UserError
from monai_siamgap.networks import GradingNet
from monai_siamgap.networks.weights import mean_weights
from monai_siamgap.training.handlers.outcome import outcome
from monai_siamgap.training.metrics import KNEES_TO_CALIBRATE
from monai_siamgap.training.run import Run

logger = logging.getLogger(__name__)


class KeepBest:
    """Ends a run with the weights of least validation log-loss, among its epochs at the final resolution.

    MONAI's ``CheckpointSaver`` would compare across resolutions, and forget its best epoch when a run is resumed.

    Args:
        validator: the evaluator that ``ValidationHandler`` runs before.
    """

    def __init__(self, validator: Engine) -> None:
        self.validator = validator
        self._best: dict[str, Any] = {"log_loss": math.inf}

    def attach(self, engine: Engine) -> None:
        outcome(engine).stateful["best"] = self
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._compare)
        engine.add_event_handler(Events.COMPLETED, self._restore)

    def state_dict(self) -> dict[str, Any]:
        return self._best

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best = state

    def _compare(self, engine: Any) -> None:
        resolution, state = engine.network.resolution, self.validator.state
        loss = state.metrics.get("log_loss", math.inf) if state.epoch == engine.state.epoch else math.inf
        if self._best.get("resolution", resolution) != resolution:
            self._best = {"log_loss": math.inf}
        if loss < self._best["log_loss"]:
            weights = copy.deepcopy(engine.network.state_dict())
            self._best = {"log_loss": loss, "epoch": engine.state.epoch, "resolution": resolution, "weights": weights}

    def _restore(self, engine: Any) -> None:
        if "weights" in self._best:
            engine.network.load_state_dict(self._best["weights"])
            logger.info("Keeping the weights of epoch %d, which validated best", self._best["epoch"])


class AverageWeights:
    """Ends a fine-tuning with the mean of its weights and those of other ``bundles`` from the same start."""

    def __init__(self, run: Run, network: GradingNet, bundles: Sequence[str] | str) -> None:
        self.bundles = open_bundles(bundles)
        if self.bundles and not run.definition.finetune:
            raise UserError("average_with needs --finetune true: only networks from one start can be averaged")
        for bundle in self.bundles:
            if bundle.grades != run.cohort.grades or bundle.network().arguments() != network.arguments():
                raise UserError(f"{bundle.root} has other grades or another network, so it cannot be averaged in")

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.COMPLETED, self._average)

    def _average(self, engine: Any) -> None:
        engine.network.load_state_dict(mean_weights([engine.network, *(it.network() for it in self.bundles)]))
        outcome(engine).averaged = self.bundles


class RoundToHalf:
    """Rounds the large tensors to float16, so that they are measured as they are stored, at half the size."""

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.COMPLETED, self._round)

    def _round(self, engine: Any) -> None:
        for value in engine.network.state_dict().values():
            if value.ndim > 1 and value.is_floating_point():
                value.copy_(value.half())


class Calibrate:
    """Corrects the network's probabilities for balanced sampling, and fits its temperature to the validation knees.

    Args:
        validator: an evaluator of the network.
        grades: the KL grade of each class.
        slip: as in :class:`Calibration`.
    """

    def __init__(self, validator: Engine, grades: list[int], slip: float = 0.0) -> None:
        self.validator, self.grades, self.slip = validator, grades, slip

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._set_prior)
        engine.add_event_handler(Events.COMPLETED, self._fit_temperature)

    def _set_prior(self, engine: Any) -> None:
        engine.network.calibration.log_prior.copy_(engine.data_loader.log_prior(len(self.grades)))

    def _fit_temperature(self, engine: Any) -> None:
        result, calibration = outcome(engine), engine.network.calibration
        predictions, log_prior = result.validated(self.validator, self.grades), calibration.log_prior.cpu().numpy()
        temperature = predictions.best_temperature(log_prior, self.slip)
        calibration.temperature.fill_(temperature)
        calibration.slip.fill_(self.slip)
        crossed = predictions.cross_calibrated(log_prior, self.slip).intervals()["calibration_error"]
        result.summary |= {"temperature": round(temperature, 4), "slip": self.slip}
        result.summary |= {"cross_validated_calibration_error": crossed}
        result.predictions = predictions.tempered(temperature, log_prior, self.slip)
        logger.info("The validation knees give a temperature of %.2f, which the metrics below include", temperature)
        if len(predictions.labels) < KNEES_TO_CALIBRATE:
            logger.warning("With only %d validation knees, the probabilities are rough", len(predictions.labels))
