"""Short hashes that recognise a training knee again, and tell nothing about it.

Bundles and runs store them, so they may never change: they are of the whole image, with its borders.
"""

import hashlib
from typing import NamedTuple

import numpy as np
import torch

from monai_siamgap.transforms.crop import to_standard
from monai_siamgap.transforms.polarity import is_negative


class Digests(NamedTuple):
    """With bone bright, which is the one to store; and with bone dark, in case the polarity was once mistaken."""

    positive: str
    negative: str


def digests_of(pixels: np.ndarray) -> Digests:
    """Hash an ``[H, W]`` float32 image."""
    image = torch.from_numpy(pixels)[None]
    is_inverted = bool(is_negative(image[None]))
    crops = (to_standard(image, invert) for invert in (is_inverted, not is_inverted))
    return Digests(*(hashlib.sha256(crop.numpy().data).hexdigest()[:12] for crop in crops))
