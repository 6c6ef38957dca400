"""The networks that the paper compares itself with, in its Table IV."""

import torch
from monai.networks.nets import DenseNet
from torch import nn

from monai_siamgap.errors import UserError
from monai_siamgap.networks.grading import GradingNet
from monai_siamgap.networks.trunks import RESNETS, conv_layers, make_trunk

# The first width, the growth rate, and the layers of each block
_DENSENETS = {
    "densenet121": (64, 32, (6, 12, 24, 16)),
    "densenet161": (96, 48, (6, 12, 36, 24)),
    "densenet169": (64, 32, (6, 12, 32, 32)),
    "densenet201": (64, 32, (6, 12, 48, 32)),
}
_VGGS = {"vgg11": (1, 1, 2, 2, 2), "vgg13": (2, 2, 2, 2, 2), "vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
BASELINES = ("tiulpin", *_DENSENETS, *RESNETS, *_VGGS)


class BaselineNet(GradingNet):
    """Tiulpin's Siamese network, on the patch pair; or a DenseNet, ResNet or VGG, on the whole crop.

    Args:
        name: one of ``BASELINES``.
        num_classes, dropout, resolution: as for :class:`GradingNet`. Tiulpin's network needs a resolution of 64.
    """

    def __init__(self, name: str, num_classes: int = 2, dropout: float = 0.2, resolution: int = 128) -> None:
        neck: nn.Module = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        if name == "tiulpin":
            stages, strides, width = _tiulpin(), [2, 4, 8], 2 * 128
        elif name in RESNETS:
            stages, (*_, width), strides = make_trunk(name)
        elif name in _DENSENETS:
            first, growth, blocks = _DENSENETS[name]
            net = DenseNet(2, 1, num_classes, first, growth, blocks)
            stages = [net.features[:-3], nn.Sequential(net.features[-3:], nn.ReLU())]
            strides, width = [16, 32], net.class_layers.out.in_features  # type: ignore[assignment, union-attr]
        elif name in _VGGS:
            stages, neck = _vgg(_VGGS[name])
            strides, width = [2, 4, 8, 16, 32], 4096
        else:
            raise UserError(f"baseline must be one of {', '.join(BASELINES)}, not {name!r}")
        super().__init__(stages, strides, width, num_classes, dropout, resolution, whole_crop=name != "tiulpin")
        self.name, self.neck = name, neck

    def arguments(self) -> dict[str, object]:
        return {"name": self.name} | super().arguments()

    def forward_features(self, images: torch.Tensor) -> torch.Tensor:
        maps = self.forward_intermediates(images)[-1]
        return self.neck(maps).reshape(images.shape[0], -1)  # Tiulpin's two branches side by side


def _tiulpin() -> list[nn.Module]:
    return [
        conv_layers([1, 32, 32, 32], first_stride=2, padding=0, bias=True),
        nn.Sequential(nn.MaxPool2d(2), conv_layers([32, 64, 64], padding=0, bias=True)),
        nn.Sequential(nn.MaxPool2d(2), conv_layers([64, 128], padding=0, bias=True)),
    ]


def _vgg(depths: tuple[int, ...]) -> tuple[list[nn.Module], nn.Module]:
    widths = [1, 64, 128, 256, 512, 512]
    stages: list[nn.Module] = [
        nn.Sequential(conv_layers([widths[index]] + [widths[index + 1]] * depth, bias=True), nn.MaxPool2d(2))
        for index, depth in enumerate(depths)
    ]
    flatten = [nn.AdaptiveAvgPool2d(9), nn.Flatten()]  # a 299-px crop gives 9 × 9 by itself
    dense = [nn.Linear(9 * 9 * 512, 4096), nn.ReLU(), nn.Dropout(0.5), nn.Linear(4096, 4096), nn.ReLU()]
    return stages, nn.Sequential(*flatten, *dense)
