"""The network that a training starts from."""

from collections.abc import Sequence

import torch
from torch import nn

from monai_siamgap.bundles.bundle import Bundle, open_bundles
from monai_siamgap.errors import UserError
from monai_siamgap.networks import GradingNet
from monai_siamgap.networks.pretrained import load_first


def starting_network(
    untrained: GradingNet,
    device: str,
    grades: list[int],
    finetune: bool,
    bundle: Bundle,
    frozen_stages: int = 0,
    trunk_from: Sequence[str] | str = (),
) -> GradingNet:
    """The untrained network or, to fine-tune, the bundle's trained one with a head for ``grades``.

    Args:
        untrained: what ``network_def`` built.
        device, grades, finetune, bundle: as in ``train.yaml``.
        frozen_stages: so many first stages keep their weights and batch norm, which makes a step cheaper.
        trunk_from: bundles. An untrained network's trunk starts as a copy of the first one's first layers.
    """
    network = bundle.network().train() if finetune else untrained
    if finetune:
        network.reset_classifier(
            [bundle.grades.index(it) if it in bundle.grades else None for it in grades], untrained.dropout.p
        )
    elif untrained.head.out_features != len(grades):
        raise UserError(f"the network's num_classes does not fit the grades {grades}; set only --grades")
    elif lenders := open_bundles(trunk_from):
        try:
            load_first(network.stages, lenders[0].network().stages.state_dict().values())
        except RuntimeError as error:
            raise UserError(f"the network of {lenders[0].root} does not start with this network's trunk") from error
        nn.init.zeros_(network.head.weight)
    if not 0 <= frozen_stages <= len(network.strides):
        raise UserError(f"frozen_stages must be from 0 to {len(network.strides)} for this trunk, not {frozen_stages}")
    network.freeze(frozen_stages)
    return network.to(device)


def keep_grades(network: GradingNet, grades: list[int], absent: list[int], bundle: Bundle) -> None:
    """Have a fine-tuning keep what its starting ``bundle`` knows of the grades that are ``absent`` from its knees.

    No gradient passes through their logits, which the loss could only ever push down. Their biases take in the
    starting model's prior, since the new one has nothing to say of them.
    """
    start, head = bundle.network().calibration, network.head
    with torch.no_grad():
        for grade in absent:
            head.bias[grades.index(grade)] += float(start.log_prior[bundle.grades.index(grade)] * start.temperature)
    kept = torch.tensor([grade in absent for grade in grades], device=head.bias.device)
    head.register_forward_hook(lambda it, _, logits: logits.detach().where(kept, logits) if it.training else logits)
