"""Outlining the joint space of standard crops, with a measure of how far each outline can be trusted."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import ndimage

from monai_siamgap.anatomy.margin_net import COLUMNS, ROWS, MarginNet, joint_windows
from monai_siamgap.anatomy.margins import CENTRES, Margins
from monai_siamgap.networks.weights import load_strictly
from monai_siamgap.runtime.acceleration import Accelerated
from monai_siamgap.transforms import CROP_SIZE

_STEP = CROP_SIZE / COLUMNS
_MAX_MARGIN_DOUBT, _MAX_END_DOUBT = 3.0, 12.0


class Outline(NamedTuple):
    """Margins, and how far the network expects them to be off, in the crop's pixels.

    Attributes:
        margins: where they most likely run.
        margin_doubt: for the worst margin of the two weight-bearing parts.
        end_doubt: for the worse end of the plateau.
    """

    margins: Margins
    margin_doubt: float
    end_doubt: float

    @property
    def is_trusted(self) -> bool:
        return self.margin_doubt <= _MAX_MARGIN_DOUBT and self.end_doubt <= _MAX_END_DOUBT


class Outliner:
    """Outlines each crop and its mirror image, so that mirroring changes nothing but the sides."""

    def __init__(self, network: MarginNet, device: str = "cpu") -> None:
        self.network, self.device = network.to(device), device

    @classmethod
    def from_weights(cls, weights: Path, device: str = "cpu") -> Self:
        """With a bundle's ``models/joint_space.pt``."""
        with torch.random.fork_rng([]):
            network = MarginNet()
        load_strictly(network, weights)
        network.unet = Accelerated(network.unet)
        return cls(network, device)

    @torch.no_grad()
    def __call__(self, crops: torch.Tensor) -> list[Outline]:
        """An outline for each standard crop ``[N, 1, 299, 299]``."""
        windows, count = joint_windows(crops).to(self.device), len(crops)
        margins, ends = self.network(torch.cat([windows, windows.flip(3)]))
        rows, row_doubts = _expected((margins[:count] + margins[count:].flip(3)).transpose(2, 3) / 2)
        ends = (ends[:count] + ends[count:].flip(1, 2)) / 2
        ends[:, 0, COLUMNS // 4 :] = ends[:, 1, : -COLUMNS // 4] = -torch.inf  # each lies in its own outer quarter
        columns, column_doubts = _expected(ends)
        return list(map(_outline, rows + ROWS.start, row_doubts, columns * _STEP, column_doubts * _STEP))


def _expected(logits: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis: the place, by a mean that favours the peak, and the expected distance from it."""
    logits, places = logits.contiguous(), torch.arange(logits.shape[-1], device=logits.device) + 0.5
    place = (2 * logits).softmax(-1) @ places
    doubt = (logits.softmax(-1) * (places - place[..., None]).abs()).sum(-1)
    return place.cpu().numpy(), doubt.cpu().numpy()


def _outline(rows: np.ndarray, row_doubts: np.ndarray, ends: np.ndarray, end_doubts: np.ndarray) -> Outline:
    rows = ndimage.gaussian_filter1d(rows, 1.0, mode="nearest")
    femur, tibia, *doubts = (np.interp(CENTRES, (np.arange(COLUMNS) + 0.5) * _STEP, it) for it in (*rows, *row_doubts))
    margins = Margins(femur, tibia, *ends.tolist())
    doubt = max(it[columns].mean() for it in doubts for columns in margins.weight_bearing())
    return Outline(margins, float(doubt), float(end_doubts.max()))
