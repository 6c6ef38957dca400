"""Operations on pixels that the locator and the grader share."""

import numpy as np
import torch
import torch.nn.functional as F

from monai_siamgap.records.boxes import Box


def cut_box(pixels: np.ndarray, box: Box, side: int) -> torch.Tensor:
    """:meth:`Box.cut` as a tensor ``[1, side, side]``."""
    return torch.from_numpy(box.cut(pixels, side))[None]


def resize(images: torch.Tensor, size: int | tuple[int, int]) -> torch.Tensor:
    """Resample ``[N, 1, H, W]`` images without aliasing."""
    return F.interpolate(images, size=size, mode="bilinear", antialias=True)


def normalize(patches: torch.Tensor) -> torch.Tensor:
    """Give each ``[H, W]`` plane zero mean and unit variance."""
    centred = patches - patches.mean((-2, -1), keepdim=True)
    return centred * (centred.square().mean((-2, -1), keepdim=True) + 1e-8).rsqrt()
