"""Trunks: four stages that take ``[N, 1, H, W]`` patches to ever coarser feature maps."""

from typing import NamedTuple

from monai.networks.nets import ResNet
from torch import nn

from monai_siamgap.errors import UserError
from monai_siamgap.networks.backbones import Backbone, named_backbone
from monai_siamgap.networks.efficientnet import efficientnet_stages, in_declared_order
from monai_siamgap.networks.pretrained import imagenet_weights, load_first

EFFICIENTNET_WEIGHTS = "timm/tf_efficientnetv2_s.in21k_ft_in1k"
RESNETS = {
    "resnet18": ("basic", [2, 2, 2, 2]),
    "resnet34": ("basic", [3, 4, 6, 3]),
    "resnet50": ("bottleneck", [3, 4, 6, 3]),
    "resnet101": ("bottleneck", [3, 4, 23, 3]),
    "resnet152": ("bottleneck", [3, 8, 36, 3]),
}


class Trunk(NamedTuple):
    """The stages, and the channels and stride of each map that they give. A :class:`Backbone` gives all of them."""

    stages: list[nn.Module]
    channels: list[int]
    strides: list[int]


def make_trunk(
    trunk: str | nn.Module, pretrained: str | bool | None = None, init_gain: float = 1.0, resolution: int = 128
) -> Trunk:
    """Build a trunk. The arguments are those of :class:`SiameseGAPNet`."""
    if pretrained and (trunk == "paper" or isinstance(trunk, nn.Module)):
        raise UserError("pretrained does not apply to the paper's trunk, nor to one that is given by its _target_")
    if trunk == "paper":
        return _paper_trunk(init_gain)
    if trunk == "efficientnetv2_s":
        return Trunk(efficientnet(pretrained), [48, 64, 128, 960], [4, 8, 16, 16])
    if isinstance(trunk, str) and trunk in RESNETS:
        return _resnet_trunk(trunk, pretrained)
    network = trunk if isinstance(trunk, nn.Module) else named_backbone(str(trunk), pretrained, resolution)
    backbone = Backbone(network, resolution)
    return Trunk([backbone], backbone.channels, backbone.strides)


def efficientnet(pretrained: str | bool | None, whole: bool = False) -> list[nn.Module]:
    """The stages of EfficientNetV2-S, with ImageNet's weights if asked."""
    stages = efficientnet_stages(whole)
    if pretrained:
        with imagenet_weights(EFFICIENTNET_WEIGHTS if pretrained is True else pretrained) as state:
            load_first(stages, in_declared_order(state))
    return stages


def conv_layers(
    widths: list[int], first_stride: int = 1, init_gain: float = 1.0, padding: int = 1, bias: bool = False
) -> nn.Sequential:
    """3 × 3 convolution, batch norm and ReLU from each of ``widths`` to the next, with Kaiming's initialisation."""
    layers = []
    for index in range(len(widths) - 1):
        conv = nn.Conv2d(widths[index], widths[index + 1], 3, 1 if index else first_stride, padding, bias=bias)
        nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
        conv.weight.data *= init_gain
        layers.append(nn.Sequential(conv, nn.BatchNorm2d(widths[index + 1]), nn.ReLU(inplace=True)))
    return nn.Sequential(*layers)


def _paper_trunk(init_gain: float) -> Trunk:
    stages: list[nn.Module] = [
        conv_layers([1] + [32] * 2, 1, init_gain),
        conv_layers([32] + [64] * 3, 2, init_gain),
        conv_layers([64] + [128] * 4, 2, init_gain),
        conv_layers([128] + [256] * 4, 2, init_gain),
    ]
    return Trunk(stages, [32, 64, 128, 256], [1, 2, 4, 8])


def _resnet_trunk(name: str, pretrained: str | bool | None) -> Trunk:
    channels, (block, depths) = [64, 128, 256, 512], RESNETS[name]
    net = ResNet(
        block,
        depths,
        channels,
        spatial_dims=2,
        n_input_channels=1,
        conv1_t_stride=2,
        feed_forward=False,
        bias_downsample=False,
    )
    if pretrained:
        with imagenet_weights(f"timm/{name}.tv_in1k" if pretrained is True else pretrained) as state:
            net.load_state_dict({key: value for key, value in state.items() if not key.startswith("fc.")})
    first = nn.Sequential(net.conv1, net.bn1, net.act, net.maxpool, net.layer1)
    widths = [width * (4 if block == "bottleneck" else 1) for width in channels]
    return Trunk([first, net.layer2, net.layer3, net.layer4], widths, [4, 8, 16, 32])
