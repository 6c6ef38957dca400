"""The tiny network that finds the rim and the floor of the tibial plateau in one compartment."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from monai.networks.nets import UNet
from PIL import Image
from torch import nn

from monai_siamgap.anatomy.margins import CENTRES, Margins
from monai_siamgap.transforms import CROP_SIZE

ROWS, COLUMNS = 72, 24

_ABOVE = 48  # rows above the floor
_ROW, _FIRST, _LAST = 1 / 240, 0.04, 0.4  # in shares of the plateau's width

INWARD = _FIRST + (np.arange(COLUMNS) + 0.5) / COLUMNS * (_LAST - _FIRST)
"""Each column's distance from the compartment's own edge, in shares of the plateau's width."""


class Window(NamedTuple):
    """The box on the crop through which the network sees a compartment, with its outer edge at left."""

    outer: float
    inner: float
    top: float
    bottom: float

    @classmethod
    def pair(cls, margins: Margins) -> list[Self]:
        """Along the floors at image left and at image right."""
        width, windows = margins.right - margins.left, []
        for edge, inward in ((margins.left, width), (margins.right, -width)):
            floor = np.interp(edge + inward * INWARD, CENTRES, margins.tibia).mean()
            top, bottom = floor + np.array([-_ABOVE, ROWS - _ABOVE]) * _ROW * width
            box = np.clip([edge + inward * _FIRST, edge + inward * _LAST, top, bottom], 0, CROP_SIZE)
            windows.append(cls(*box.tolist()))
        return windows

    @property
    def x(self) -> np.ndarray:
        """Of its columns, on the crop."""
        return self.outer + (np.arange(COLUMNS) + 0.5) / COLUMNS * (self.inner - self.outer)

    @property
    def row_height(self) -> float:
        return (self.bottom - self.top) / ROWS

    def rows_of(self, line: np.ndarray) -> np.ndarray:
        """Where a line ``[299]`` of the crop crosses its columns."""
        return (np.interp(self.x, CENTRES, line) - self.top) / self.row_height

    def y_of(self, rows: np.ndarray) -> np.ndarray:
        """The heights on the crop of places in the window."""
        return self.top + rows * self.row_height

    def cut(self, crop: np.ndarray) -> np.ndarray:
        """``[72, 24]`` from a crop ``[299, 299]``."""
        outer, inner = self.outer, self.inner
        if outer > inner:
            crop, outer, inner = crop[:, ::-1], CROP_SIZE - outer, CROP_SIZE - inner
        half = Image.fromarray(crop[:, : int(inner) + 8].astype(np.float32))
        return np.asarray(
            half.resize((COLUMNS, ROWS), Image.Resampling.BILINEAR, (outer, self.top, inner, self.bottom))
        )


def network_input(windows: Sequence[np.ndarray]) -> torch.Tensor:
    """Cut windows to ``[N, 2, 72, 24]``: the greys of each column about their mean, and how they change downward."""
    greys = np.stack(windows)
    greys -= greys.mean(1, keepdims=True)
    maps = np.stack([greys, np.gradient(greys, axis=1)], 1)
    return torch.from_numpy(maps / (np.abs(maps).mean((2, 3), keepdims=True) + 1e-3))


class RimNet(nn.Module):
    """MONAI's U-Net. Takes :func:`network_input` to logits ``[N, 2, 24, 72]`` of the rim's and the floor's row."""

    def __init__(self) -> None:
        super().__init__()
        self.unet: nn.Module = UNet(2, 2, 2, (16, 32, 48, 64), (2, 2, 2), num_res_units=2, act="relu", norm="batch")
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return self.unet(windows.contiguous(memory_format=torch.channels_last)).float().mT.contiguous()
