"""A student learns what trained teachers make of each training knee: their probabilities, and their features."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from ignite.engine import Engine, Events
from monai.inferers import Inferer
from torch import nn

from monai_siamgap.bundles.bundle import open_bundles
from monai_siamgap.datasets import ShuffledBatches
from monai_siamgap.errors import UserError
from monai_siamgap.inference.pipeline import Pipeline
from monai_siamgap.networks import SiameseGAPNet
from monai_siamgap.networks.weights import fold_batch_norm

_COMPONENTS = 64


def pairs_and_knees(batch: dict[str, torch.Tensor], *_: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """A trainer's ``prepare_batch``: the target of :class:`DistillationLoss` is each knee's index."""
    return batch["image"], batch["knee"]


class WithPatchFeatures(Inferer):
    """Wraps an inferer of a :class:`SiameseGAPNet`, to give the logits and each patch's features ``[B, 2, F]``."""

    def __init__(self, inferer: Callable) -> None:
        self.inferer = inferer

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...]:
        seen: list[torch.Tensor] = []
        fuse = getattr(network, "module", network).fuse  # DistributedDataParallel wraps the network
        with fuse.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            return self.inferer(inputs, network, *args, **kwargs), *seen


class DistillationLoss(nn.Module):
    """A loss against a mix of the grade and the teachers' probabilities, and squared error with their features.

    The teachers see each knee once, unaugmented and through their own pipelines, so they add nothing to the cost of
    a step.

    Args:
        teachers: the teachers' bundles or run folders.
        weight: the teachers' share of the probabilities.
        student: the network whose patch features learn the principal components of the teachers', through weights
            of this loss. None to learn the probabilities alone.
        grades: the student's grades, which each teacher must know.
        batches: the student's batches. The teachers' probabilities are moved to their mix of grades.
        criterion: takes logits and probabilities. By default, cross-entropy.
    """

    def __init__(
        self,
        teachers: Sequence[str] | str,
        weight: float,
        student: SiameseGAPNet | None,
        grades: list[int],
        batches: ShuffledBatches,
        criterion: Callable = F.cross_entropy,
    ) -> None:
        super().__init__()
        if not teachers:
            raise UserError("name the teachers' run folders with --teachers A,B")
        self.teachers = [bundle.pipeline() for bundle in open_bundles(teachers)]
        for it in self.teachers:
            if not set(grades) <= set(it.bundle.grades):
                raise UserError(f"the teacher {it.bundle.root} knows grades {it.bundle.grades}, not all of {grades}")
            if student and not isinstance(it.network, SiameseGAPNet):
                raise UserError(f"the teacher {it.bundle.root} has no patch features; give a Siamese-GAP network")
        self.weight, self.grades, self.batches, self.criterion = weight, grades, batches, criterion
        self.projection = nn.Linear(student.patch_width, _COMPONENTS, device=batches.device) if student else None

    def attach(self, engine: Engine) -> None:
        """Ask the teachers before the first epoch, whose time left is estimated from its steps."""
        engine.add_event_handler(Events.STARTED, lambda: self.targets)

    @cached_property
    def targets(self) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Every training knee's probabilities ``[N, C]`` and, if they are learnt, its components ``[N, 2, 64]``."""
        logits, features = zip(*map(self._ask, self.teachers), strict=True)
        log_prior = self.batches.log_prior(len(self.grades)).to(self.batches.device)
        taught = (torch.stack(logits) - log_prior).softmax(-1).mean(0)
        mixed = torch.lerp(F.one_hot(self.batches.labels, taught.shape[1]).float(), taught, self.weight)
        return mixed, _principal_components(torch.cat(list(map(torch.cat, features)), 2)) if self.projection else None

    def forward(self, outputs: Any, knees: torch.Tensor) -> torch.Tensor:
        probabilities, components = self.targets
        if self.projection is None or components is None:
            return self.criterion(outputs, probabilities[knees])
        error = F.mse_loss(self.projection(outputs[1]).float(), components[knees])
        return self.criterion(outputs[0], probabilities[knees]) + error

    def _ask(self, teacher: Pipeline) -> tuple[torch.Tensor, list[torch.Tensor]]:
        network, features = fold_batch_norm(teacher.network).to(self.batches.device), []
        if self.projection:
            network.fuse.register_forward_pre_hook(lambda _, inputs: features.append(inputs[0]))  # type: ignore[union-attr]
        logits = teacher.logits_of([it["image"] for it in self.batches.dataset.data], self.grades, network)
        return logits, features


def _principal_components(features: torch.Tensor) -> torch.Tensor:
    """Scaled together to a mean variance of 1, and signed so that a resumed run finds the same."""
    centred = features.double() - features.mean((0, 1))
    axes = torch.linalg.eigh(centred.flatten(0, 1).T.cov()).eigenvectors[:, -_COMPONENTS:]
    components = centred @ (axes * axes.sum(0).sign())
    return (components / components.std()).float()
