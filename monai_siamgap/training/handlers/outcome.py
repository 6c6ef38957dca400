"""What the handlers of one training leave for each other, on its engine's state."""

from dataclasses import dataclass, field
from typing import Any

from monai_siamgap.bundles import Bundle
from monai_siamgap.training.collecting import collect_predictions
from monai_siamgap.training.metrics import Predictions


@dataclass
class Outcome:
    """Each attribute is empty until a handler fills it.

    Attributes:
        stateful: the handlers that a checkpoint must hold, by name.
        averaged: the bundles whose weights were averaged in.
        predictions: of the final weights, on the validation split.
        summary: what is known of them, as ``metrics.json`` holds it.
        pooled: the same for all folds of a cross-validation, if this run was the last.
    """

    stateful: dict[str, Any] = field(default_factory=dict)
    averaged: list[Bundle] = field(default_factory=list)
    predictions: Predictions | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    pooled: dict[str, Any] = field(default_factory=dict)

    def validated(self, validator: Any, grades: list[int]) -> Predictions:
        """The predictions, made now if no handler has made them."""
        if self.predictions is None:
            self.predictions = collect_predictions(validator, grades)
        return self.predictions


def outcome(trainer: Any) -> Outcome:
    """A trainer's outcome so far."""
    return vars(trainer.state).setdefault("outcome", Outcome())
