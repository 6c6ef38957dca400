"""A knee crop of any size, depth and polarity to the standard crop: 299 × 299, 8 bits, bone bright."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, Transform
from monai.utils import convert_to_numpy

from monai_siamgap.errors import UserError
from monai_siamgap.radiographs.borders import inside_borders
from monai_siamgap.radiographs.reading import read_named
from monai_siamgap.records.boxes import CROP_SIZE, Box
from monai_siamgap.transforms.pixels import cut_box
from monai_siamgap.transforms.polarity import is_negative


class StandardCrop(NamedTuple):
    """``[1, 299, 299]`` uint8 ``pixels`` of the part ``inside`` the borders of a ``source``, in its shares."""

    pixels: torch.Tensor
    inside: Box
    source: NdarrayOrTensor


class StandardizeCrop(Transform):
    """A crop of any size, depth and polarity to ``[1, 299, 299]`` uint8, with bone bright.

    Takes ``[H, W]`` or ``[C, H, W]`` with rows downward; colours are averaged. A negative gives the same result as
    its positive, and plain borders are cut off.
    """

    def __call__(self, data: NdarrayOrTensor) -> torch.Tensor:
        return self.with_place(data).pixels

    def with_place(self, data: NdarrayOrTensor) -> StandardCrop:
        """The crop, and where it lies on the input."""
        crop = torch.from_numpy(convert_to_numpy(data).astype(np.float32, order="C"))
        if crop.ndim not in (2, 3):
            raise UserError(f"a crop has the shape [H, W] or [C, H, W], not {list(crop.shape)}")
        crop = crop.reshape(-1, *crop.shape[-2:]).mean(0)
        box = inside_borders(crop.numpy())
        inside = torch.from_numpy(_without_outliers(box.of(crop.numpy())))[None]
        pixels = to_standard(inside, bool(is_negative(inside[None])))
        return StandardCrop(pixels, box.scaled(1 / crop.shape[1], 1 / crop.shape[0]), data)


def _without_outliers(pixels: np.ndarray) -> np.ndarray:
    """Clip greys far beyond the joint's. Text at the top of a 16-bit scale would leave the bone a few levels."""
    joint = pixels[len(pixels) // 3 : 3 * len(pixels) // 4]
    low, high = np.percentile(joint[:: max(len(joint) // 32, 1), ::2], (1, 99)).tolist()
    margin = 2 * (high - low)
    outliers = (pixels < low - margin) | (pixels > high + margin)
    return pixels.clip(pixels[~outliers].min(), pixels[~outliers].max()) if margin and outliers.any() else pixels


def to_standard(crop: torch.Tensor, invert: bool) -> torch.Tensor:
    """Resize a float ``[1, H, W]`` crop, and stretch its greys to 8 bits. Stored digests depend on every bit."""
    crop = crop.max() - crop if invert else crop - crop.min()
    if crop.shape[1:] != (CROP_SIZE, CROP_SIZE):
        crop = cut_box(crop[0].numpy(), Box.whole(crop[0].numpy()), CROP_SIZE)
    # A few hot pixels must not squeeze the bone into a handful of grey levels.
    low, high = np.percentile(crop[0, ::2, ::2].numpy(), (0.2, 99.8)).tolist()
    return ((crop - low) * (255 / (high - low or 1))).round_().clamp_(0, 255).to(torch.uint8)


class StandardizeCropd(MapTransform):
    """Dictionary version of :class:`StandardizeCrop`. ``KEY_crop`` keeps the :class:`StandardCrop` for later use."""

    def __init__(self, keys: KeysCollection, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.standardize = StandardizeCrop()

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        data = dict(data)
        for key in self.key_iterator(data):
            crop = self.standardize.with_place(data[key])
            data[key], data[f"{key}_crop"] = crop.pixels, crop
        return data


class LoadCropd(MapTransform):
    """Read ready-made crops from their paths as ``[1, H, W]``, through the reader that grading uses.

    Raises:
        UserError: with the name of a file that cannot be read.
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        films = {key: read_named(data[key]) for key in self.key_iterator(data)}
        return dict(data) | {key: torch.from_numpy(film.frame.of(film.pixels))[None] for key, film in films.items()}
