"""Winograd's convolution as a layer for export, since ONNX Runtime has none of its own."""

import copy
from contextlib import ExitStack
from typing import Any, TypeGuard

import torch
from torch import nn

from monai_siamgap.compute.winograd import INPUT, KERNEL, OUTPUT, is_allowed

_MIN_PRODUCTS, _MIN_PIXELS = 64 * 128, 16 * 16  # below either, the transforms cost more than they save


class WinogradLayer(nn.Module):
    """A 3 × 3 convolution of maps whose sides are multiples of four, and the layers ``after`` it.

    Those act on single pixels, so they take a row for each pixel, in the order that the tiles leave them in.
    """

    kernels: torch.Tensor

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        kernels = KERNEL @ conv.weight.detach().permute(2, 3, 1, 0).reshape(9, -1)
        self.register_buffer("kernels", kernels.view(36, conv.in_channels, -1))
        self.bias, self.after = conv.bias, nn.Sequential()

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        count, channels, height, width = maps.shape
        windows, order = _tables(count, height, width)
        rows = torch.cat([maps.permute(0, 2, 3, 1).reshape(-1, channels), torch.zeros(1, channels)])
        spectra = (INPUT @ rows.index_select(0, windows).view(36, -1)).view(36, -1, channels)
        rows = (OUTPUT.T @ (spectra @ self.kernels).view(36, -1)).view(count * height * width, -1)
        rows = self.after(rows if self.bias is None else rows + self.bias)
        return rows.index_select(0, order).view(count, height, width, -1).permute(0, 3, 1, 2)


def _tables(count: int, height: int, width: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows of the tiles' 6 × 6 windows, with a last row as padding, and the row of each pixel of the result.

    ONNX Runtime works them out once, when it is told the input's shape.
    """
    down = torch.arange(-1, 5).view(6, 1, 1, 1, 1) + torch.arange(0, height, 4).view(-1, 1)
    across = torch.arange(-1, 5).view(6, 1, 1, 1) + torch.arange(0, width, 4)
    rows, size = (torch.arange(count).view(-1, 1, 1) * height + down) * width + across, count * height * width
    windows = torch.where((down >= 0) & (down < height) & (across >= 0) & (across < width), rows, size)
    order = torch.arange(size).view(4, 4, count, height // 4, width // 4).permute(2, 3, 0, 4, 1)
    return windows.reshape(-1), order.reshape(-1)


def with_winograd(layers: nn.Module, example: torch.Tensor, any_size: bool = False) -> tuple[nn.Module, Any]:
    """A copy with a :class:`WinogradLayer` wherever that gains, and what ``layers`` make of the ``example``.

    The copy shares their parameters. It has no such layer if it must take images of ``any_size``.
    """
    layers = copy.deepcopy(layers, {id(it): it for it in layers.parameters()})
    sizes: dict[nn.Module, torch.Size] = {}
    with ExitStack() as hooks:
        for layer in layers.modules():
            if is_allowed() and not any_size and _is_plain(layer, 3):
                hooks.enter_context(layer.register_forward_pre_hook(lambda it, maps: sizes.update({it: maps[0].shape})))
        expected = layers(example.clone())
    for parent in list(layers.modules()):
        last = None
        for name, layer in list(parent.named_children()):
            if _is_plain(layer, 3) and layer in sizes and _gains(layer, *sizes[layer][2:]):
                setattr(parent, name, last := WinogradLayer(layer))
            elif last and type(parent) is nn.Sequential and (on_rows := _on_rows(layer)):
                last.after.append(on_rows)
                setattr(parent, name, nn.Identity())
            else:
                last = None
    return layers.eval(), expected


def _is_plain(layer: nn.Module, side: int) -> TypeGuard[nn.Conv2d]:
    """Whether it is a dense convolution with a kernel of this side, which keeps the size of its maps."""
    if type(layer) is not nn.Conv2d or layer.groups > 1 or layer.padding_mode != "zeros":
        return False
    geometry = layer.kernel_size, layer.padding, layer.stride, layer.dilation
    return geometry == ((side, side), (side // 2, side // 2), (1, 1), (1, 1))


def _gains(conv: nn.Conv2d, height: int, width: int) -> bool:
    is_large = conv.in_channels * conv.out_channels >= _MIN_PRODUCTS and height * width >= _MIN_PIXELS
    return is_large and not height % 4 and not width % 4


def _on_rows(layer: nn.Module) -> nn.Module | None:
    """The same layer for a row of channels for each pixel, if it acts on single pixels."""
    if _is_plain(layer, 1):
        linear = nn.Linear(layer.in_channels, layer.out_channels, device="meta")
        linear.weight, linear.bias = nn.Parameter(layer.weight.flatten(1)), layer.bias  # type: ignore[assignment]
        return linear
    return layer if type(layer) in (nn.Identity, nn.ReLU, nn.SiLU) else None
