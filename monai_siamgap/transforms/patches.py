"""The standard crop to the patch pair that the network reads, and maps on patches back onto the crop."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Transform

from monai_siamgap.errors import UserError
from monai_siamgap.records.boxes import CROP_SIZE, PATCH_ROWS, PATCH_SIZE
from monai_siamgap.transforms.pixels import normalize


def cut(crops: torch.Tensor) -> torch.Tensor:
    """``[..., 1, 299, 299]`` to ``[..., 2, 128, 128]``. The second is flipped, so both have their margin at left."""
    return torch.cat([crops[..., PATCH_ROWS, :PATCH_SIZE], crops[..., PATCH_ROWS, -PATCH_SIZE:].flip(-1)], -3)


def paste(pairs: torch.Tensor) -> torch.Tensor:
    """Undo :func:`cut`, with zeros outside the patches."""
    crops = pairs.new_zeros(*pairs.shape[:-3], 1, CROP_SIZE, CROP_SIZE)
    crops[..., 0, PATCH_ROWS, :PATCH_SIZE] = pairs[..., 0, :, :]
    crops[..., 0, PATCH_ROWS, -PATCH_SIZE:] = pairs[..., 1, :, :].flip(-1)
    return crops


class CutPatchPair(Transform):
    """A standard crop ``[1, 299, 299]``, or a batch of them, to the normalised pair ``[2, 128, 128]``.

    Args:
        whole_crop: only normalise, for a baseline that reads the whole crop.
    """

    def __init__(self, whole_crop: bool = False) -> None:
        self.whole_crop = whole_crop

    def __call__(self, data: torch.Tensor) -> torch.Tensor:
        if data.shape[-3:] != (1, CROP_SIZE, CROP_SIZE):
            raise UserError(f"expected the [1, 299, 299] crop that StandardizeCrop gives, not {list(data.shape)}")
        return normalize((data if self.whole_crop else cut(data)) / 255)


class CutPatchPaird(MapTransform):
    """Dictionary version of :class:`CutPatchPair`."""

    def __init__(self, keys: KeysCollection, whole_crop: bool = False, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.cut = CutPatchPair(whole_crop)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return dict(data) | {key: self.cut(data[key]) for key in self.key_iterator(data)}
