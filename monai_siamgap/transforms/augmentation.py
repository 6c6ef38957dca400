"""Augmentation of whole batches, on the device that holds them."""

import math
from collections.abc import Sequence
from functools import reduce

import torch
import torch.nn.functional as F
from monai.transforms import Randomizable, Transform

from monai_siamgap.radiographs.pixels import normalize, resize
from monai_siamgap.transforms.crop import CROP_SIZE
from monai_siamgap.transforms.jpeg import compress
from monai_siamgap.transforms.patches import cut

_JOINT_HEIGHT = 0.1  # below the crop's centre, in half sides


class RandPatchPairs(Randomizable, Transform):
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
        self.set_random_state()

    def __call__(self, data: torch.Tensor) -> torch.Tensor:
        self._generator = torch.Generator(data.device).manual_seed(int(self.R.randint(2**31)))
        self._knees = len(data)
        pairs = self._expose(self._warp(data / 255))
        return self._roughen(normalize(self._degrade(pairs)))

    def _draw(self, limit: float) -> torch.Tensor:
        """One value a knee, uniform within ± ``limit``, as ``[B, 1, 1, 1]``."""
        values = torch.rand(self._knees, 1, 1, 1, generator=self._generator, device=self._generator.device)
        return (2 * values - 1) * limit

    def _some(self, share: float) -> torch.Tensor:
        """True for about this share of the knees."""
        return self._draw(0.5) < share - 0.5

    def _warp(self, crops: torch.Tensor) -> torch.Tensor:
        """Sample only the pixels that end up in a patch."""
        if crops.device not in self._points:
            axis = (torch.arange(CROP_SIZE, device=crops.device) + 0.5) * 2 / CROP_SIZE - 1
            points = torch.stack(torch.meshgrid(axis, axis, indexing="xy"))[:, None]
            self._points[crops.device] = points if self.whole_crop else cut(points)
        x, y = self._points[crops.device]
        angle, scale, aspect = self._draw(math.radians(self.rotation)), self._draw(self.zoom), self._draw(self.zoom / 4)
        x, y = x * (1 + scale + aspect), y * (1 + scale - aspect)
        if self.squash != 1:
            y = (y - _JOINT_HEIGHT) * self.squash ** (self._draw(1).abs() * self._some(1 / 5)) + _JOINT_HEIGHT
        across = x * angle.cos() - y * angle.sin() + self._draw(2 * self.jitter[0])
        down = x * angle.sin() + y * angle.cos() + self._draw(2 * self.jitter[1])
        grid = torch.stack([across, down], -1).flatten(1, 2)
        pairs = F.grid_sample(crops, grid, padding_mode="border", align_corners=False)
        return pairs.view(x.shape)

    def _expose(self, pairs: torch.Tensor) -> torch.Tensor:
        low, high = (math.log(gamma) for gamma in self.gamma)
        pairs = pairs ** ((low + high) / 2 + self._draw((high - low) / 2)).exp() * (1 + self._draw(self.brightness))
        mean = pairs.mean((1, 2, 3), keepdim=True)
        return torch.lerp(mean, pairs, 1 + self._draw(self.contrast)).clamp_(0, 1)

    def _degrade(self, pairs: torch.Tensor) -> torch.Tensor:
        """Lose what a small or compressed file loses."""
        side = pairs.shape[-1]
        if self.shrink != 1:
            small = resize(pairs, round(side / self.shrink ** self.R.random()))
            pairs = torch.where(self._some(1 / 3), F.interpolate(small, side, mode="bicubic"), pairs)
        if self.jpeg:
            top, left = self.R.randint(8, size=2).tolist()  # where the blocks fall
            padded = F.pad(pairs, (left, -(side + left) % 8, top, -(side + top) % 8), mode="replicate")
            compressed = compress(padded, self.jpeg * 8 ** -self._draw(1).abs())
            pairs = torch.where(self._some(2 / 5), compressed[..., top : top + side, left : left + side], pairs)
        return pairs

    def _roughen(self, pairs: torch.Tensor) -> torch.Tensor:
        if self.sharpness:
            blurred = F.pad(pairs, (2, 2, 2, 2), mode="replicate")
            for axis in (2, 3):  # a 5 × 5 mean from shifted views, several times faster on a CPU than pooling
                blurred = reduce(torch.add, blurred.unfold(axis, 5, 1).unbind(-1)) / 5
            pairs = pairs + (pairs - blurred) * self._draw(self.sharpness) * self._some(1 / 2)
        if self.noise:
            grain = torch.randn(pairs.shape, generator=self._generator, device=pairs.device)
            pairs = pairs + grain * self._draw(self.noise).clamp(min=0)
        return pairs
