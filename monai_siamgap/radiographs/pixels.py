"""Operations on pixels that the locator and the grader share: size, scale and polarity."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

MEAN_KNEE_FILE = Path(__file__).with_name("mean_knee.npy")


def resize(images: torch.Tensor, size: int | tuple[int, int]) -> torch.Tensor:
    """Resample ``[N, 1, H, W]`` images without aliasing."""
    return F.interpolate(images, size=size, mode="bilinear", antialias=True)


def normalize(patches: torch.Tensor) -> torch.Tensor:
    """Give each ``[H, W]`` plane zero mean and unit variance."""
    centred = patches - patches.mean((-2, -1), keepdim=True)
    return centred * (centred.square().mean((-2, -1), keepdim=True) + 1e-8).rsqrt()


def sketch(crops: torch.Tensor) -> torch.Tensor:
    """``[N, 1, H, W]`` crops at 32 px, without their slow changes of brightness."""
    small = resize(crops, 32)
    return small - F.avg_pool2d(small, 15, 1, 7, count_include_pad=False)


@cache
def _mean_joint() -> torch.Tensor:
    joint = torch.from_numpy(np.load(MEAN_KNEE_FILE))[None, None, 8:26, 3:29]
    return joint - joint.mean()


def is_negative(crops: torch.Tensor) -> torch.Tensor:
    """Whether bone is dark in each ``[N, 1, H, W]`` crop: the mean knee then fits best, near the middle, inverted."""
    fit = F.conv2d(sketch(crops), _mean_joint()).flatten(1)
    return fit.amax(1) < -fit.amin(1)
