"""Augmentations from crops to crops, which go before :class:`RandPatchPairs`: other knees, and other hospitals."""

import math

import torch
import torch.nn.functional as F

from monai_siamgap.records.boxes import CROP_SIZE
from monai_siamgap.transforms.randomness import Draws, RandBatchTransform


class RandWarp(RandBatchTransform):
    """Mirror half the knees; turn, scale and shift all; and bend half.

    Args:
        rotation: the largest turn, in degrees.
        zoom: the largest change of scale, as a share.
        shift: the largest shift, as a share of the crop.
        bend: the largest standard deviation of a smooth displacement, in pixels.
    """

    def __init__(self, rotation: float, zoom: float, shift: float, bend: float) -> None:
        self.rotation, self.zoom, self.shift, self.bend = rotation, zoom, shift, bend

    def apply(self, crops: torch.Tensor, draws: Draws) -> torch.Tensor:
        axis = (torch.arange(CROP_SIZE, device=crops.device) + 0.5) * 2 / CROP_SIZE - 1
        x, y = torch.meshgrid(axis, axis, indexing="xy")
        angle, scale, aspect = map(draws.uniform, (math.radians(self.rotation), self.zoom, self.zoom / 3))
        x, y = x * (1 + scale + aspect) * (1 - 2 * draws.some(1 / 2)), y * (1 + scale - aspect)
        across = x * angle.cos() - y * angle.sin() + draws.uniform(2 * self.shift)
        down = x * angle.sin() + y * angle.cos() + draws.uniform(2 * self.shift)
        bends = draws.field(2, 8, CROP_SIZE) * draws.uniform(2 * self.bend / CROP_SIZE) * draws.some(1 / 2)
        grid = (torch.cat([across, down], 1) + bends).permute(0, 2, 3, 1)
        return F.grid_sample(crops, grid, "bicubic", "border", align_corners=False).clamp_(0, 255)


class RandReprocess(RandBatchTransform):
    """Process a share ``prob`` of the knees as another maker's unit would: a gain for each band of detail."""

    def __init__(self, prob: float) -> None:
        self.prob = prob

    def apply(self, crops: torch.Tensor, draws: Draws) -> torch.Tensor:
        result, finer, boost = torch.zeros_like(crops), crops, draws.uniform(0.5) + 0.25
        for side in (150, 60, 24, 8):
            coarser = F.interpolate(F.adaptive_avg_pool2d(crops, side), CROP_SIZE, mode="bicubic")
            result, finer = result + (finer - coarser) * (boost + draws.uniform(0.3)).exp(), coarser
        result = result + finer * (draws.uniform(0.4) - 0.3).exp() + draws.field(1, 3, CROP_SIZE) * draws.uniform(15)
        result = _standard_scores(result) * (52 + draws.uniform(12)) + 135 + draws.uniform(25)
        return torch.where(draws.some(self.prob), result.clamp(0, 255), crops)


class RandWindowAndBorder(RandBatchTransform):
    """A narrow display window on a share ``prob`` of the knees, and black or white sides on as many."""

    def __init__(self, prob: float) -> None:
        self.prob = prob

    def apply(self, crops: torch.Tensor, draws: Draws) -> torch.Tensor:
        windowed = (_standard_scores(crops) - draws.uniform(0.3)) / (1.4 + draws.uniform(0.6))
        crops = torch.where(draws.some(self.prob), (windowed.clamp(-1, 1) + 1) * 127.5, crops)
        column = torch.arange(CROP_SIZE, device=crops.device)
        border = (column < 10 + draws.uniform(14)) | (column > CROP_SIZE - 11 + draws.uniform(14))
        return torch.where(border & draws.some(self.prob), 255.0 * draws.some(0.7), crops)


def _standard_scores(crops: torch.Tensor) -> torch.Tensor:
    return (crops - crops.mean((2, 3), keepdim=True)) / (crops.std((2, 3), keepdim=True) + 1e-3)
