"""A student learns what trained teachers make of each training knee: their probabilities, and their features."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from ignite.engine import Engine, Events
from monai.inferers import Inferer
from torch import nn
from tqdm import tqdm

from monai_siamgap.datasets import ShuffledBatches
from monai_siamgap.errors import UserError
from monai_siamgap.networks import SiameseGAPNet
from monai_siamgap.networks.weights import fold_batch_norm
from monai_siamgap.runtime.bundles import open_bundles
from monai_siamgap.runtime.devices import fast_convolutions
from monai_siamgap.transforms import CutPatchPair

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
        tap = getattr(network, "module", network).patch_features  # DistributedDataParallel wraps it
        with tap.register_forward_hook(lambda _, __, features: seen.append(features)):
            return self.inferer(inputs, network, *args, **kwargs), *seen


class DistillationLoss(nn.Module):
    """Cross-entropy with a mix of the grade and the teachers' probabilities, and squared error with their features.

    The teachers see each knee once, unaugmented, so they add nothing to the cost of a step. The loss has weights of
    its own, which take the student's features to the principal components of the teachers'.

    Args:
        teachers: the teachers' bundles or run folders.
        weight: the teachers' share of the probabilities.
        student: the network that learns.
        grades: the student's grades, which each teacher must know.
        batches: the student's batches. The teachers' probabilities are moved to their mix of grades.
    """

    def __init__(
        self,
        teachers: Sequence[str] | str,
        weight: float,
        student: SiameseGAPNet,
        grades: list[int],
        batches: ShuffledBatches,
    ) -> None:
        super().__init__()
        if not teachers:
            raise UserError("name the teachers' run folders with --teachers A,B")
        self.teachers = []
        for bundle in open_bundles(teachers):
            if not set(grades) <= set(bundle.grades):
                raise UserError(f"the teacher {bundle.root} knows grades {bundle.grades}, not all of {grades}")
            if not isinstance(network := bundle.network(), SiameseGAPNet):
                raise UserError(f"the teacher {bundle.root} is a baseline; teachers are Siamese-GAP networks")
            self.teachers.append((fold_batch_norm(network), [bundle.grades.index(grade) for grade in grades]))
        self.weight, self.batches = weight, batches
        self.projection = nn.Linear(student.patch_width, _COMPONENTS, device=batches.device)

    def attach(self, engine: Engine) -> None:
        """Ask the teachers before the first epoch, whose time left is reckoned from its steps."""
        engine.add_event_handler(Events.STARTED, lambda: self.targets)

    @cached_property
    @torch.no_grad()
    def targets(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Every training knee's probabilities ``[N, C]``, and its patches' components ``[N, 2, 64]``."""
        device, look = self.batches.device, WithPatchFeatures(lambda pairs, network: network(pairs))
        logits, features = [], []
        for teacher, columns in self.teachers:
            crops = tqdm(self.batches.crops.split(32), "Asking a teacher", leave=False, disable=None)
            with fast_convolutions():
                seen = [look(CutPatchPair()(batch.to(device)), teacher.to(device)) for batch in crops]
            logits.append(torch.cat([graded[:, columns] for graded, _ in seen]))
            features.append(torch.cat([patches for _, patches in seen]))
        taught = (torch.stack(logits) - self.batches.log_prior.to(device)).softmax(-1).mean(0)
        told = F.one_hot(self.batches.labels, taught.shape[1]).float()
        return torch.lerp(told, taught, self.weight), _principal_components(torch.cat(features, 2))

    def forward(self, outputs: tuple[torch.Tensor, torch.Tensor], knees: torch.Tensor) -> torch.Tensor:
        (logits, features), (probabilities, components) = outputs, self.targets
        error = F.mse_loss(self.projection(features).float(), components[knees])
        return F.cross_entropy(logits, probabilities[knees]) + error


def _principal_components(features: torch.Tensor) -> torch.Tensor:
    """Scaled together to a mean variance of 1, and signed so that a resumed run finds the same."""
    centred = features.double() - features.mean((0, 1))
    axes = torch.linalg.eigh(centred.flatten(0, 1).T.cov()).eigenvectors[:, -_COMPONENTS:]
    components = centred @ (axes * axes.sum(0).sign())
    return (components / components.std()).float()
