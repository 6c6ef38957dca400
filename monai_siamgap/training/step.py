"""The parts of one training step: the network to start from, its precision, its targets and its schedule."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from monai.engines import PrepareBatch
from monai.inferers import Inferer

from monai_siamgap.bundles import Bundle
from monai_siamgap.datasets import ShuffledBatches
from monai_siamgap.devices import cpu_has_bfloat16
from monai_siamgap.errors import UserError
from monai_siamgap.networks import GradingNet


def starting_network(
    untrained: GradingNet, device: str, grades: list[int], finetune: bool, bundle: Bundle
) -> GradingNet:
    """The untrained network or, to fine-tune, the bundle's trained one with a head for ``grades``."""
    if not finetune:
        if untrained.head.out_features != len(grades):
            raise UserError(f"the network's num_classes does not fit the grades {grades}; set only --grades")
        return untrained.to(device)
    trained = bundle.network()
    arguments: dict[str, Any] = trained.arguments() | {"num_classes": len(grades), "dropout": untrained.dropout.p}
    network = type(trained)(**arguments)
    state = network.state_dict()
    for name, value in trained.state_dict().items():
        if name.startswith("head."):
            for grade in set(grades) & set(bundle.grades):
                state[name][grades.index(grade)] = value[bundle.grades.index(grade)]
        elif not name.startswith("calibration."):
            state[name].copy_(value)
    return network.to(device)


class CpuAutocastInferer(Inferer):
    """Runs the network in bfloat16 on a CPU that has it. On CUDA, MONAI's trainer mixes precision itself."""

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled and cpu_has_bfloat16()

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> torch.Tensor:
        with torch.autocast("cpu", enabled=self.enabled):
            return network(inputs, *args, **kwargs)


class TeacherTargets(PrepareBatch):
    """Mixes each knee's grade with what trained teachers make of the same augmented pair.

    Args:
        teachers: the teachers' bundles or run folders.
        weight: the teachers' share of the target.
        grades: the student's grades, which each teacher must know.
        batches: the student's batches. The teachers' probabilities are moved to their mix of grades.
        inferer: runs the teachers.
    """

    def __init__(
        self,
        teachers: Sequence[str] | str,
        weight: float,
        grades: list[int],
        batches: ShuffledBatches,
        inferer: Inferer,
    ) -> None:
        folders = teachers.strip("[]").split(",") if isinstance(teachers, str) else teachers
        if not folders:
            raise UserError("name the teachers' run folders with --teachers A,B")
        self.teachers = []
        for bundle in (Bundle(Path(str(folder).strip())) for folder in folders):
            if not set(grades) <= set(bundle.grades):
                raise UserError(f"the teacher {bundle.root} knows grades {bundle.grades}, not all of {grades}")
            columns = torch.tensor([bundle.grades.index(grade) for grade in grades], device=batches.device)
            self.teachers.append((bundle.network().to(batches.device), columns))
        self.weight, self.inferer = weight, inferer
        self.log_prior = batches.log_prior.to(batches.device)

    @torch.no_grad()
    def __call__(
        self, batchdata: dict[str, torch.Tensor], device: Any = None, non_blocking: bool = False, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        pairs = batchdata["image"]
        logits = torch.stack([self.inferer(pairs, teacher)[:, columns] for teacher, columns in self.teachers])
        taught = (logits - self.log_prior).softmax(-1).mean(0)
        return pairs, torch.lerp(F.one_hot(batchdata["label"], taught.shape[1]).float(), taught, self.weight)


def warm_up_and_decay(
    optimizer: torch.optim.Optimizer, steps: int, warm_up: float
) -> torch.optim.lr_scheduler.LambdaLR:
    """The learning rate rises in a line for the share ``warm_up`` of the steps, then falls in a line to zero."""
    rise = max(round(steps * warm_up), 1)
    return torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / rise, (steps - step) / max(steps - rise, 1))
    )
