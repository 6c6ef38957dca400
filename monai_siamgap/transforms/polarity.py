"""Telling a knee crop from its negative. Tags cannot: pictures have none, and archives get them wrong."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from monai_siamgap.compute.acceleration import Accelerated
from monai_siamgap.records.boxes import Box
from monai_siamgap.transforms.pixels import cut_box, resize

POLARITY_WEIGHTS = Path(__file__).with_name("polarity.pt")


def sketch(crops: torch.Tensor) -> torch.Tensor:
    """``[N, 1, H, W]`` crops at 48 px, without slow changes of brightness, and with no edge much above the joint's."""
    small = resize(crops, 48)
    detail = small - F.avg_pool2d(small, 5, 1, 2, count_include_pad=False)
    return (detail / (2 * detail[..., 15:39, 12:36].std((2, 3), keepdim=True)).clamp(min=1e-30)).tanh()


class PolarityNet(nn.Sequential):
    """A :func:`sketch` to the logit that bone is dark. Inverting changes just its sign, and mirroring nothing."""

    def __init__(self) -> None:
        super().__init__(
            *(nn.Conv2d(1, 12, 5, 2, 2), nn.ReLU()),
            *(nn.Conv2d(12, 24, 3, 2, 1), nn.ReLU()),
            *(nn.Conv2d(24, 32, 3, 2, 1), nn.ReLU()),
            nn.Conv2d(32, 1, 6),
        )

    def forward(self, sketches: torch.Tensor) -> torch.Tensor:
        views = torch.cat([sketches, sketches.flip(3)])
        plain, inverted = super().forward(torch.cat([views, -views])).view(2, 2, -1).sum(1)
        return plain - inverted


@cache
def _trained() -> PolarityNet:
    with torch.device("meta"):  # so that it draws none of a training's random numbers
        network = PolarityNet()
    network.load_state_dict(torch.load(POLARITY_WEIGHTS, weights_only=True), assign=True)
    layers = nn.Sequential(*network.requires_grad_(False))
    del network[:]
    return network.append(Accelerated(layers, together=64))


def is_negative(crops: torch.Tensor) -> torch.Tensor:
    """Whether bone is dark in each ``[N, 1, H, W]`` crop."""
    return _trained()(sketch(crops)) > 0


def is_negative_film(pixels: np.ndarray, knee: Box) -> bool:
    """Whether bone is dark on an ``[H, W]`` film, by a knee's box."""
    return bool(is_negative(cut_box(pixels, knee, 96)[None]))
