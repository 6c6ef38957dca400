"""Winograd's F(4 × 4, 3 × 3) convolution, for processors on which PyTorch's own is bound by arithmetic.

Each 4 × 4 tile of the output takes 36 products for a pair of channels, where the direct way takes 144. See Lavin and
Gray, arXiv:1509.09308. Maps are ``[N, H, W, C]`` here, which is how ``channels_last`` lies in memory.
"""

import os
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

_MIN_CHANNELS, _MIN_TILES = 64, 24  # below either, the transforms cost more than they save
_TILES_AT_ONCE = 512  # so that the steps hand over in the processor's cache


def is_allowed() -> bool:
    """``SIAMGAP_WINOGRAD=0`` in the environment switches it off."""
    return os.environ.get("SIAMGAP_WINOGRAD") != "0"


def _evaluation(terms: int) -> torch.Tensor:
    """Takes a polynomial's coefficients to its values at six points, of which the last is infinity."""
    points = torch.tensor([0, 1, -1, 2, -0.5], dtype=torch.float64)
    return torch.cat([torch.linalg.vander(points, N=terms), torch.eye(terms)[-1:]])


OUTPUT, KERNEL, INPUT = (
    torch.kron(along, along).float()  # both axes in one product
    for along in (_evaluation(4), _evaluation(3), _evaluation(6).inverse().T.contiguous())
)


def _blocks(maps: torch.Tensor) -> torch.Tensor:
    """A view of maps as ``[4, 4, N, H / 4, W / 4, C]``."""
    return maps.unflatten(2, (-1, 4)).unflatten(1, (-1, 4)).permute(2, 4, 0, 1, 3, 5)


def _transform(matrix: torch.Tensor, tiles: torch.Tensor) -> torch.Tensor:
    """Mix the places of a tile, which are the leading axes, into ``[places, tiles, C]``."""
    return (matrix @ tiles.reshape(matrix.shape[1], -1)).view(len(matrix), -1, tiles.shape[-1])


class _Convolution(torch.autograd.Function):
    """Of maps whose sides are multiples of four, padded by one."""

    @staticmethod
    def forward(ctx: Any, maps: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        kernels = _transform(KERNEL, weight.permute(2, 3, 0, 1))
        result, kept = maps.new_empty(*maps.shape[:3], len(weight)), []
        ctx.step = max(16 * _TILES_AT_ONCE // (maps.shape[1] * maps.shape[2]), 1)
        for source, target in zip(maps.split(ctx.step), result.split(ctx.step), strict=True):
            windows = F.pad(source, (0, 0, 1, 1, 1, 1)).unfold(1, 6, 4).unfold(2, 6, 4)
            spectra, blocks = _transform(INPUT, windows.permute(4, 5, 0, 1, 2, 3)), _blocks(target)
            blocks.copy_(_transform(OUTPUT.T, spectra @ kernels.mT).view(blocks.shape))
            if ctx.needs_input_grad[1]:
                kept.append(spectra)
        ctx.save_for_backward(kernels, *kept)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        kernels, *kept = ctx.saved_tensors
        count, height, width, _ = gradient.shape
        of_maps = gradient.new_zeros(count, height + 4, width + 4, kernels.shape[2])
        of_kernels = torch.zeros_like(kernels)
        for index, (source, target) in enumerate(zip(gradient.split(ctx.step), of_maps.split(ctx.step), strict=True)):
            spectra, blocks = _transform(OUTPUT, _blocks(source)), _blocks(target)
            if kept:
                of_kernels.baddbmm_(spectra.mT, kept[index])
            windows = _transform(INPUT.T, spectra @ kernels).view(6, 6, len(source), height // 4, width // 4, -1)
            # A 6 × 6 window covers its own block, and reaches two pixels into the next ones.
            blocks[:, :, :, :-1, :-1].add_(windows[:4, :4])
            blocks[:2, :, :, 1:, :-1].add_(windows[4:, :4])
            blocks[:, :2, :, :-1, 1:].add_(windows[:4, 4:])
            blocks[:2, :2, :, 1:, 1:].add_(windows[4:, 4:])
        of_weight = _transform(KERNEL.T, of_kernels).unflatten(0, (3, 3)).permute(2, 3, 0, 1) if kept else None
        return of_maps[:, 1 : height + 1, 1 : width + 1].contiguous(), of_weight


def winograd_conv2d(maps: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """``F.conv2d(maps, weight, bias, padding=1)`` for a 3 × 3 kernel, in float32 on the CPU and ``channels_last``."""
    height, width = maps.shape[2:]
    if height % 4 or width % 4:
        whole = winograd_conv2d(F.pad(maps, (0, -width % 4, 0, -height % 4)), weight, bias)
        return whole[..., :height, :width].contiguous(memory_format=torch.channels_last)
    result = _Convolution.apply(maps.permute(0, 2, 3, 1), weight if torch.is_grad_enabled() else weight.detach())
    return (result if bias is None else result.add_(bias)).permute(0, 3, 1, 2)


class WinogradMode(TorchFunctionMode):
    """Within this context, each ``nn.Conv2d`` that gains by it runs as :func:`winograd_conv2d`.

    The network is not changed, so its weights and exports know nothing of it.
    """

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is F.conv2d and args[3:] == ((1, 1), (1, 1), (1, 1), 1) and _gains(*args[:2]):
            return winograd_conv2d(*args[:3])
        return func(*args, **kwargs or {})


def _gains(maps: torch.Tensor, weight: torch.Tensor) -> bool:
    """Convolutions that widen their maps, as EfficientNet's do, gain next to nothing."""
    if torch.jit.is_tracing() or not maps.is_cpu or maps.dtype != torch.float32:
        return False
    tiles = len(maps) * (maps.shape[2] // 4) * (maps.shape[3] // 4)
    return weight.shape[1:] == (len(weight), 3, 3) and len(weight) >= _MIN_CHANNELS and tiles >= _MIN_TILES
