"""The last augmentation of a batch, which also cuts its patch pairs."""

import math
from collections.abc import Sequence
from functools import reduce

import torch
import torch.nn.functional as F

from monai_siamgap.records.boxes import CROP_SIZE
from monai_siamgap.transforms.jpeg import compress
from monai_siamgap.transforms.patches import cut
from monai_siamgap.transforms.pixels import normalize, resize
from monai_siamgap.transforms.randomness import Draws, RandBatchTransform

_JOINT_HEIGHT = 0.1  # below the crop's centre, in half sides


class RandPatchPairs(RandBatchTransform):
    """Standard crops ``[B, 1, 299, 299]`` to normalised pairs ``[B, 2, 128, 128]``, each knee changed at random.

    With the defaults nothing changes, and the result is that of :class:`CutPatchPair`.

    Args:
        rotation: the largest turn, in degrees.
        jitter: the largest shift across and down, as shares of the crop.
        zoom: the largest change of scale, as a share. The two axes differ by up to half as much.
        brightness: the largest change of gain, as a share. Grey values saturate, as on an overexposed film.
        contrast: the largest change of the spread about the mean, as a share.
        gamma: the lowest and the highest exponent.
        sharpness: at 1, half the knees range from a blur of about 1.5 px to twice their fine detail.
        noise: the largest standard deviation of the noise on half the knees, as a share of a patch's own.
        squash: the most that a fifth of the knees are squeezed in height, as on a film resized to fit a frame.
        shrink: the most that a third of the knees are made smaller and enlarged again.
        jpeg: the greatest coarseness (1 is quality 50) with which two fifths of the knees are compressed.
        whole_crop: as for :class:`CutPatchPair`.
    """

    def __init__(
        self,
        rotation: float = 0.0,
        jitter: Sequence[float] = (0.0, 0.0),
        zoom: float = 0.0,
        brightness: float = 0.0,
        contrast: float = 0.0,
        gamma: Sequence[float] = (1.0, 1.0),
        sharpness: float = 0.0,
        noise: float = 0.0,
        squash: float = 1.0,
        shrink: float = 1.0,
        jpeg: float = 0.0,
        whole_crop: bool = False,
    ) -> None:
        self.rotation, self.jitter, self.zoom = rotation, jitter, zoom
        self.brightness, self.contrast, self.gamma = brightness, contrast, gamma
        self.sharpness, self.noise, self.whole_crop = sharpness, noise, whole_crop
        self.squash, self.shrink, self.jpeg = squash, shrink, jpeg
        self._points: dict[torch.device, torch.Tensor] = {}

    def randomize(self, data: object = None) -> None:
        """Also draw what a whole batch shares, since it decides the tensors' shapes."""
        super().randomize()
        self._shrinking = self.R.random() if self.shrink != 1 else 0.0
        self._block_offset = self.R.randint(8, size=2).tolist() if self.jpeg else [0, 0]

    def apply(self, crops: torch.Tensor, draws: Draws) -> torch.Tensor:
        pairs = self._expose(self._warp(crops / 255, draws), draws)
        return self._add_grain(normalize(self._degrade(pairs, draws)), draws)

    def _warp(self, crops: torch.Tensor, draws: Draws) -> torch.Tensor:
        """Sample only the pixels that end up in a patch."""
        if crops.device not in self._points:
            axis = (torch.arange(CROP_SIZE, device=crops.device) + 0.5) * 2 / CROP_SIZE - 1
            points = torch.stack(torch.meshgrid(axis, axis, indexing="xy"))[:, None]
            self._points[crops.device] = points if self.whole_crop else cut(points)
        x, y = self._points[crops.device]
        angle, scale, aspect = (
            draws.uniform(math.radians(self.rotation)),
            draws.uniform(self.zoom),
            draws.uniform(self.zoom / 4),
        )
        x, y = x * (1 + scale + aspect), y * (1 + scale - aspect)
        if self.squash != 1:
            y = (y - _JOINT_HEIGHT) * self.squash ** (draws.uniform(1).abs() * draws.some(1 / 5)) + _JOINT_HEIGHT
        across = x * angle.cos() - y * angle.sin() + draws.uniform(2 * self.jitter[0])
        down = x * angle.sin() + y * angle.cos() + draws.uniform(2 * self.jitter[1])
        grid = torch.stack([across, down], -1).flatten(1, 2)
        pairs = F.grid_sample(crops, grid, padding_mode="border", align_corners=False)
        return pairs.view(x.shape)

    def _expose(self, pairs: torch.Tensor, draws: Draws) -> torch.Tensor:
        low, high = (math.log(gamma) for gamma in self.gamma)
        pairs = pairs ** ((low + high) / 2 + draws.uniform((high - low) / 2)).exp() * (
            1 + draws.uniform(self.brightness)
        )
        mean = pairs.mean((1, 2, 3), keepdim=True)
        return torch.lerp(mean, pairs, 1 + draws.uniform(self.contrast)).clamp_(0, 1)

    def _degrade(self, pairs: torch.Tensor, draws: Draws) -> torch.Tensor:
        """Lose what a small or compressed file loses."""
        side = pairs.shape[-1]
        if self.shrink != 1:
            small = resize(pairs, round(side / self.shrink**self._shrinking))
            pairs = torch.where(draws.some(1 / 3), F.interpolate(small, side, mode="bicubic"), pairs)
        if self.jpeg:
            top, left = self._block_offset
            padded = F.pad(pairs, (left, -(side + left) % 8, top, -(side + top) % 8), mode="replicate")
            compressed = compress(padded, self.jpeg * 8 ** -draws.uniform(1).abs())
            pairs = torch.where(draws.some(2 / 5), compressed[..., top : top + side, left : left + side], pairs)
        return pairs

    def _add_grain(self, pairs: torch.Tensor, draws: Draws) -> torch.Tensor:
        if self.sharpness:
            blurred = F.pad(pairs, (2, 2, 2, 2), mode="replicate")
            for axis in (2, 3):  # a 5 × 5 mean from shifted views, several times faster on a CPU than pooling
                blurred = reduce(torch.add, blurred.unfold(axis, 5, 1).unbind(-1)) / 5
            pairs = pairs + (pairs - blurred) * draws.uniform(self.sharpness) * draws.some(1 / 2)
        if self.noise:
            grain = draws.normal(*pairs.shape[1:])
            pairs = pairs + grain * draws.uniform(self.noise).clamp(min=0)
        return pairs
