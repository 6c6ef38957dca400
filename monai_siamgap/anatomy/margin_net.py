"""The small network that finds the margins of the joint space."""

import torch
import torch.nn.functional as F
from monai.networks.nets import UNet
from torch import nn

from monai_siamgap.transforms.pixels import normalize, resize

ROWS = slice(72, 232)
"""The rows of the standard crop that the network sees, each of them."""

COLUMNS = 144
"""It sees the crop's whole width in this many columns, since margins run across."""


def joint_windows(crops: torch.Tensor) -> torch.Tensor:
    """Standard crops ``[N, 1, 299, 299]`` to ``[N, 2, 160, 144]``: the joint, and its local contrast."""
    joint = normalize(resize(crops[..., ROWS, :].float(), (ROWS.stop - ROWS.start, COLUMNS)))
    detail = joint - _blurred(joint, 8)
    return torch.cat([joint, detail * (_blurred(detail.square(), 16) + 1e-4).rsqrt()], 1)


def _blurred(images: torch.Tensor, cell: int) -> torch.Tensor:
    coarse = F.avg_pool2d(F.avg_pool2d(images, cell), 3, 1, 1, count_include_pad=False)
    return F.interpolate(coarse, images.shape[2:], mode="bilinear")


class MarginNet(nn.Module):
    """MONAI's U-Net, asked where each margin crosses each column. That is finer than a mask, and finds bone on bone.

    Takes :func:`joint_windows` to two tensors of logits: ``[N, 2, 160, 144]`` over the rows, for the femur and the
    tibia, and ``[N, 2, 144]`` over the columns, for the plateau's left and right end.
    """

    def __init__(self) -> None:
        super().__init__()
        self.unet: nn.Module = UNet(
            2, 2, 4, (16, 32, 48, 64, 96), (2, 2, 2, 2), num_res_units=2, act="relu", norm="batch"
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, windows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        maps = self.unet(windows.contiguous(memory_format=torch.channels_last)).float()
        return maps[:, :2], maps[:, 2:].amax(2)
