"""The parts of one training step: the network to start from, its precision, its loss and its schedule."""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer

from monai_siamgap.errors import UserError
from monai_siamgap.networks import GradingNet
from monai_siamgap.runtime.bundles import Bundle
from monai_siamgap.runtime.devices import cpu_has_bfloat16, fast_convolutions


def starting_network(
    untrained: GradingNet, device: str, grades: list[int], finetune: bool, bundle: Bundle, frozen_stages: int = 0
) -> GradingNet:
    """The untrained network or, to fine-tune, the bundle's trained one with a head for ``grades``.

    Of a trained network, the first ``frozen_stages`` keep their weights, which makes a step cheaper.
    """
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
    network.stages[:frozen_stages].requires_grad_(False)
    return network.to(device)


class FastInferer(Inferer):
    """Runs a network the quickest way that a CPU has. On CUDA, MONAI's trainer mixes precision itself.

    Args:
        bfloat16: mix precision, if the processor can.
    """

    def __init__(self, bfloat16: bool = False) -> None:
        self.bfloat16 = bfloat16 and cpu_has_bfloat16()

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> torch.Tensor:
        with torch.autocast("cpu") if self.bfloat16 else fast_convolutions():
            return network(inputs, *args, **kwargs)


class OrdinalLoss(torch.nn.CrossEntropyLoss):
    """Cross-entropy, and a pull toward logits that one score of severity explains.

    Under such a score, the logits' second differences along the grades are the same for every knee. Cross-entropy
    alone leaves unlikely grades' logits to chance, and they decide how ``p_oa`` ranks knees unlike the training ones.

    Args:
        pull: the weight of those differences' variance.
    """

    def __init__(self, pull: float) -> None:
        super().__init__()
        self.pull = pull

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        bends = logits.diff(2)
        return super().forward(logits, target) + self.pull * (bends - bends.mean(0)).square().sum(1).mean()


def warm_up_and_decay(
    optimizer: torch.optim.Optimizer, steps: int, warm_up: float
) -> torch.optim.lr_scheduler.LambdaLR:
    """The learning rate rises in a line for the share ``warm_up`` of the steps, then falls in a line to zero."""
    rise = max(round(steps * warm_up), 1)
    return torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / rise, (steps - step) / max(steps - rise, 1))
    )
