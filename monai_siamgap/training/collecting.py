"""An evaluator's logits for a whole split, from all its processes."""

from typing import Any

import torch
from ignite.distributed import get_world_size
from ignite.engine import Events
from monai.engines import IterationEvents

from monai_siamgap.errors import UserError
from monai_siamgap.training.distributed import gather
from monai_siamgap.training.metrics import Predictions


class CollectPredictions:
    """Gathers an evaluator's logits into ``state.predictions``, and adds their metrics to ``state.metrics``.

    Args:
        grades: the KL grade of each class.
    """

    def __init__(self, grades: list[int]) -> None:
        self.grades = grades
        self._logits: list[torch.Tensor] = []

    def attach(self, engine: Any) -> None:
        engine.state.predictions = None
        engine.add_event_handler(Events.EPOCH_STARTED, lambda: self._logits.clear())
        # Before any postprocessing, which a stock metric may need.
        engine.add_event_handler(IterationEvents.FORWARD_COMPLETED, self._keep)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._score)

    def _keep(self, engine: Any) -> None:
        self._logits.append(engine.state.output["pred"].clone())

    def _score(self, engine: Any) -> None:
        logits = torch.empty(len(engine.data_loader.dataset), len(self.grades))
        for rank, share in enumerate(gather(torch.cat(self._logits).cpu())):
            logits[rank :: get_world_size()] = share
        if not logits.isfinite().all():
            raise UserError("the network's outputs are not finite; train it with a lower --learning_rate")
        engine.state.predictions = Predictions.of(logits, engine.data_loader.dataset.data, self.grades)
        engine.state.metrics.update(engine.state.predictions.metrics())


def collect_predictions(evaluator: Any, grades: list[int]) -> Predictions:
    """Run an evaluator, whether or not it has a :class:`CollectPredictions` handler."""
    if not hasattr(evaluator.state, "predictions"):
        CollectPredictions(grades).attach(evaluator)
    evaluator.run()
    return evaluator.state.predictions
