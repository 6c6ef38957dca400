"""EfficientNetV2-S (Tan and Le, arXiv:2104.00298) for one channel. MONAI has only the first EfficientNet."""

import re

import torch
import torch.nn.functional as F
from torch import nn

# The layers of timm's tf_efficientnetv2_s, in the order in which this module declares them
_TIMM_ORDER = (
    *("conv_stem", "conv", "conv_exp", "conv_pw", "bn1", "conv_dw", "se.conv_reduce", "se.conv_expand"),
    *("conv_pwl", "conv_head", "bn2", "bn3"),
)
_TENSOR_ORDER = ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    """A convolution, batch norm and the activation."""
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs, 1e-3), nn.SiLU(inplace=True)]


class SqueezeExcite(nn.Module):
    """Weights each channel by what the whole map shows."""

    def __init__(self, width: int, narrow: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Conv2d(width, narrow, 1), nn.SiLU(), nn.Conv2d(narrow, width, 1), nn.Sigmoid())

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps * self.gate(maps.mean((2, 3), keepdim=True))


class Block(nn.Module):
    """A fused or a depthwise inverted bottleneck. Training skips a residual depthwise one for a tenth of the images."""

    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int, fused: bool) -> None:
        super().__init__()
        wide = inputs * expansion
        if expansion == 1:
            layers = _conv(inputs, outputs, 3, stride)
        elif fused:
            layers = [*_conv(inputs, wide, 3, stride), *_conv(wide, outputs, 1)[:2]]
        else:
            layers = [*_conv(inputs, wide, 1), *_conv(wide, wide, 3, stride, wide), SqueezeExcite(wide, inputs // 4)]
            layers += _conv(wide, outputs, 1)[:2]
        self.layers = nn.Sequential(*layers)
        self.is_residual, self.skip = inputs == outputs and stride == 1, 0.0 if fused else 0.1

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        change = self.layers(maps)
        if not self.is_residual:
            return change
        if self.training and self.skip > 0:
            change = change * F.dropout(change.new_ones(change.shape[0], 1, 1, 1), self.skip)
        return maps + change


def _blocks(count: int, inputs: int, outputs: int, stride: int, expansion: int, fused: bool) -> list[nn.Module]:
    rest = (Block(outputs, outputs, 1, expansion, fused) for _ in range(count - 1))
    return [Block(inputs, outputs, stride, expansion, fused), *rest]


def efficientnet_stages(whole: bool) -> list[nn.Module]:
    """Five stages or, if not ``whole``, those as far as stride 16, which end in the fifth's first convolution."""
    stages = [
        _conv(1, 24, 3, 2) + _blocks(2, 24, 24, 1, 1, True) + _blocks(4, 24, 48, 2, 4, True),
        _blocks(4, 48, 64, 2, 4, True),
        _blocks(6, 64, 128, 2, 4, False),
        _blocks(9, 128, 160, 1, 6, False),
    ]
    if whole:
        stages.append(_blocks(15, 160, 256, 2, 6, False) + _conv(256, 1280, 1))
    else:
        stages[-1] += _conv(160, 960, 1)
    return [nn.Sequential(*stage) for stage in stages]


def in_declared_order(state: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    """The tensors of timm's ``tf_efficientnetv2_s``, without its classifier, in the order of the stages' own."""

    def place(name: str) -> tuple[float, ...]:
        match = re.fullmatch(r"(?:blocks\.(\d+)\.(\d+)\.)?(.+)\.(\w+)", name)
        assert match is not None
        stage, block, layer, tensor = match.groups()
        is_depthwise_norm = layer == "bn2" and name.replace(f"bn2.{tensor}", "conv_dw.weight") in state
        step = _TIMM_ORDER.index("conv_dw") + 0.5 if is_depthwise_norm else _TIMM_ORDER.index(layer)
        section = int(stage) if stage else -1 if layer in ("conv_stem", "bn1") else 99
        return section, int(block or 0), step, _TENSOR_ORDER.index(tensor)

    return [state[name] for name in sorted((name for name in state if not name.startswith("classifier.")), key=place)]
