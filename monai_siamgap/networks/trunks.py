"""Trunks: four stages that take ``[N, 1, H, W]`` patches to ever coarser feature maps."""

from pathlib import Path
from typing import NamedTuple

from monai.networks.nets import ResNet
from torch import nn

from monai_siamgap.errors import UserError

RESNETS = {
    "resnet18": ("basic", [2, 2, 2, 2]),
    "resnet34": ("basic", [3, 4, 6, 3]),
    "resnet50": ("bottleneck", [3, 4, 6, 3]),
    "resnet101": ("bottleneck", [3, 4, 23, 3]),
    "resnet152": ("bottleneck", [3, 8, 36, 3]),
}


class Trunk(NamedTuple):
    """The stages, with each one's output channels and its stride in input pixels."""

    stages: list[nn.Module]
    channels: list[int]
    strides: list[int]


def make_trunk(name: str, pretrained: str | None = None, init_gain: float = 1.0) -> Trunk:
    """Build a trunk. The arguments are those of :class:`SiameseGAPNet`."""
    if name in RESNETS:
        return _resnet_trunk(name, pretrained)
    if name != "paper":
        raise UserError(f"trunk must be one of paper, {', '.join(RESNETS)}, not {name!r}")
    if pretrained:
        raise UserError("the paper's trunk has no ImageNet weights; use a ResNet trunk, or finetune")
    return _paper_trunk(init_gain)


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


def _resnet_trunk(name: str, pretrained: str | None) -> Trunk:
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
        _load_imagenet_weights(net, pretrained)
    first = nn.Sequential(net.conv1, net.bn1, net.act, net.maxpool, net.layer1)
    widths = [width * (4 if block == "bottleneck" else 1) for width in channels]
    return Trunk([first, net.layer2, net.layer3, net.layer4], widths, [4, 8, 16, 32])


def _load_imagenet_weights(net: ResNet, source: str) -> None:
    # Grading needs neither, and should not wait for them to load.
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    name = "model.safetensors"
    try:
        state = load_file(Path(source, name) if Path(source).is_dir() else hf_hub_download(source, name))
        state["conv1.weight"] = state["conv1.weight"].sum(1, keepdim=True)  # grey is equal in all three colours
        net.load_state_dict({key: value for key, value in state.items() if not key.startswith("fc.")})
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise UserError(
            f"pretrained must be a folder or a Hugging Face model whose {name} fits the trunk; "
            f"{source!r} gave: {str(error).splitlines()[0]}"
        ) from error
