"""What JPEG compression does to an image, for a whole batch on its own device."""

import io
from functools import cache

import numpy as np
import torch
from PIL import Image
from scipy.fft import dct


@cache
def _tables(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """The cosine transform of a flattened 8 × 8 block, and the standard's step for each frequency at quality 50."""
    saved = io.BytesIO()
    Image.new("L", (8, 8)).save(saved, "JPEG", quality=50)
    steps = Image.open(saved).quantization[0]  # type: ignore[attr-defined]
    cosines = dct(np.eye(8, dtype=np.float32), norm="ortho")
    return torch.from_numpy(np.kron(cosines, cosines)).to(device), torch.tensor(steps, device=device) / 255


def compress(images: torch.Tensor, coarseness: torch.Tensor) -> torch.Tensor:
    """Round the frequencies of each 8 × 8 block, as saving a JPEG file does.

    Args:
        images: ``[B, C, H, W]`` within 0 and 1, with sides that are multiples of eight.
        coarseness: one value an image. It is 1 at quality 50, 0.5 at 75 and 0.2 at 90.
    """
    cosines, steps = _tables(images.device)
    blocks = (images - 128 / 255).unfold(2, 8, 8).unfold(3, 8, 8)
    steps = steps * coarseness.view(-1, 1, 1, 1, 1)
    rounded = (blocks.flatten(-2) @ cosines / steps).round_() * steps @ cosines.T
    return (rounded.view(blocks.shape).transpose(3, 4).reshape(images.shape) + 128 / 255).clamp_(0, 1)
