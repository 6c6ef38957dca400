"""The two small networks that find knees: a scout that skims a whole film, and an examiner that looks closely."""

from typing import NamedTuple

import torch
from torch import nn

from monai_siamgap.networks.trunks import make_trunk

JOINT_ROW = 0.55
"""Where the joint lies in a knee's box, as a share of its height. The scout's window is centred there."""

SCOUT_BOX, SCOUT_WINDOW, SCOUT_STRIDE = 32, (41, 49), 4
"""In the scout's pixels: the side of the knee boxes that it fires on, the height and width that it sees, its step."""

EXAMINER_WINDOW = (64, 80)
"""The examiner sees the full width of a box and its lower four fifths, down to the fibula, at this many pixels."""

NO_KNEE, KNEE, REPLACED = range(3)


def local_contrast(images: torch.Tensor) -> torch.Tensor:
    """``[N, 1, H, W]`` within 0 and 1, less an 8-px rim, with each pixel standardised among the 17 × 17 about it.

    A knee then looks the same however the rest of the film is exposed.
    """
    moments = torch.cat([images, images.square()], 1)
    mean, square = moments.unfold(2, 17, 1).mean(-1).mT.contiguous().unfold(2, 17, 1).mean(-1).mT.chunk(2, 1)
    return (images[..., 8:-8, 8:-8] - mean) / ((square - mean.square()).clamp(min=0) + 1e-4).sqrt()


class Scout(nn.Module):
    """The :func:`local_contrast` of images with bone bright, to the logit of a knee in each window."""

    def __init__(self) -> None:
        super().__init__()
        shapes = [(1, 16, 5, 2), (16, 32, 3, 2), (32, 48, 3, 1), (48, 64, (3, 5), 1)]
        layers: list[nn.Module] = []
        for inputs, outputs, kernel, stride in shapes:
            conv = nn.Conv2d(inputs, outputs, kernel, stride, bias=False)  # type: ignore[arg-type]
            layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        self.layers: nn.Module = nn.Sequential(*layers, nn.Conv2d(64, 1, 1))

    def forward(self, contrast: torch.Tensor) -> torch.Tensor:
        return self.layers(contrast)


class Examination(NamedTuple):
    """The examiner's outputs for ``N`` windows.

    Attributes:
        kinds: ``[N, 3]``, the logits of no knee, a knee and a replaced knee.
        moves: ``[N, 4]``, what would fit the box to the joint: shifts across and down in the box's width and height,
            then the logs of the changes of its width and height.
        fibula_left: ``[N]``, the logit that the knee's lateral side is at image left.
        features: ``[N, 256]``, for :meth:`Examiner.distance`.
    """

    kinds: torch.Tensor
    moves: torch.Tensor
    fibula_left: torch.Tensor
    features: torch.Tensor


class Examiner(nn.Module):
    """Says what a window shows, how its box should move, and how far it lies from the training knees.

    Args:
        pretrained: ImageNet weights for its trunk, the first three stages of a ResNet-18.
    """

    centre: torch.Tensor
    whitening: torch.Tensor

    def __init__(self, pretrained: str | None = None) -> None:
        super().__init__()
        self.trunk: nn.Module = nn.Sequential(*make_trunk("resnet18", pretrained).stages[:3])
        self.head = nn.Sequential(nn.Linear(256 * 4 * 5, 128), nn.ReLU(inplace=True), nn.Linear(128, 8))
        self.register_buffer("centre", torch.zeros(256))
        self.register_buffer("whitening", torch.zeros(256, 256))

    def forward(self, windows: torch.Tensor) -> Examination:
        """Look at normalised windows ``[N, 1, 64, 80]`` with bone bright."""
        maps = self.trunk(windows.contiguous(memory_format=torch.channels_last))
        kinds, moves, fibula_left = self.head(maps.flatten(1)).float().split([3, 4, 1], 1)
        return Examination(kinds, moves / 10, fibula_left[:, 0], maps.float().mean((2, 3)))

    def distance(self, features: torch.Tensor) -> torch.Tensor:
        """The Mahalanobis distance from the training knees, scaled so that theirs is about 1."""
        return ((features - self.centre) @ self.whitening).square().mean(1).sqrt()


class LocatorNets(nn.Module):
    """Both networks, as ``models/knee_locator.pt`` holds them."""

    def __init__(self, pretrained: str | None = None) -> None:
        super().__init__()
        self.scout = Scout()
        self.examiner = Examiner(pretrained)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
