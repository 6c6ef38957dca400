"""Outlining the joint space of standard crops, with a measure of how far each outline can be trusted."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import ndimage

from monai_siamgap.anatomy.margin_net import COLUMNS, ROWS, MarginNet, joint_windows
from monai_siamgap.anatomy.margins import CENTRES, Margins
from monai_siamgap.anatomy.moves import Move
from monai_siamgap.compute.acceleration import Accelerated
from monai_siamgap.networks.weights import load_strictly
from monai_siamgap.transforms import CROP_SIZE

_STEP = CROP_SIZE / COLUMNS
_MAX_MARGIN_DOUBT, _MAX_END_DOUBT = 3.0, 12.0
_MAX_TILT = 5  # degrees; the network saw few knees beyond that
_MAX_GLARE = 1.15  # dense bone reaches this in about one knee in 500


class Outline(NamedTuple):
    """Margins, and how far the network expects them to be off, in the crop's pixels.

    Attributes:
        margins: where they most likely run.
        margin_doubt: for the worst margin of the two weight-bearing parts.
        end_doubt: for the worse end of the plateau.
        glare: how far a thin line in a weight-bearing part stands out, in the joint's range of grey. A wire or
            burnt-in text there looks like bone on bone to the network.
    """

    margins: Margins
    margin_doubt: float
    end_doubt: float
    glare: float = 0.0

    @property
    def is_sure(self) -> bool:
        return self.margin_doubt <= _MAX_MARGIN_DOUBT / 3 and self.end_doubt <= _MAX_END_DOUBT / 3

    @property
    def is_trusted(self) -> bool:
        return self.margin_doubt <= _MAX_MARGIN_DOUBT and self.end_doubt <= _MAX_END_DOUBT and self.glare <= _MAX_GLARE


class Outliner:
    """Looks at each crop with its darker half at left, and from the other side too if that leaves some doubt.

    So mirroring a crop changes nothing but the sides.
    """

    def __init__(self, network: MarginNet, device: str = "cpu") -> None:
        self.network, self.device = network.to(device), device

    @classmethod
    def from_weights(cls, weights: Path, device: str = "cpu") -> Self:
        """With a bundle's ``models/joint_space.pt``."""
        with torch.random.fork_rng([]):
            network = MarginNet()
        load_strictly(network, weights)
        network.unet = Accelerated(network.unet, together=1)
        return cls(network, device)

    @torch.no_grad()
    def __call__(self, crops: torch.Tensor) -> list[Outline]:
        """An outline for each standard crop ``[N, 1, 299, 299]``. A tilted joint is levelled, and outlined again."""
        outlines = self._outline(crops)
        for index, outline in enumerate(outlines):
            if outline.is_trusted and abs(tilt := np.degrees(outline.margins.tilt())) > _MAX_TILT:
                move = Move.of(degrees=-tilt)
                (level,) = self._outline(torch.tensor(move.crop(crops[index, 0].numpy()))[None, None])
                outlines[index] = level._replace(margins=move.inverse().margins(level.margins))
        return outlines

    def _outline(self, crops: torch.Tensor) -> list[Outline]:
        windows = joint_windows(crops).to(self.device)
        left, right = windows[:, 0].unflatten(2, (2, -1)).mean((1, 3)).T
        margins, ends = self._look(windows, left > right)
        outlines = _outlines(margins, ends)
        for index in [index for index, it in enumerate(outlines) if not it.is_sure]:
            knee = slice(index, index + 1)
            more_margins, more_ends = self._look(windows[knee], (left <= right)[knee])
            (outlines[index],) = _outlines((margins[knee] + more_margins) / 2, (ends[knee] + more_ends) / 2)
        return [
            it._replace(glare=_glare(crop, it.margins)) for it, crop in zip(outlines, crops[:, 0].numpy(), strict=True)
        ]

    def _look(self, windows: torch.Tensor, mirror: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The network's logits, by way of the mirror images of some windows."""
        mirror = mirror.view(-1, 1, 1, 1)
        margins, ends = self.network(torch.where(mirror, windows.flip(3), windows))
        return torch.where(mirror, margins.flip(3), margins), torch.where(mirror[..., 0], ends.flip(1, 2), ends)


def _glare(crop: np.ndarray, margins: Margins) -> float:
    columns, rows = margins.weight_bearing().any(0), CENTRES[ROWS, None]
    is_near = (rows > np.minimum(margins.femur, margins.tibia)[columns] - 6) & (rows < margins.tibia[columns] + 6)
    lines = ndimage.white_tophat(crop[ROWS, columns], (9, 1))[is_near]
    low, high = np.percentile(crop[120:220:2, 40:260:2], (5, 90))
    return float(np.sort(lines)[-20] / max(high - low, 1))


def _outlines(margins: torch.Tensor, ends: torch.Tensor) -> list[Outline]:
    ends[:, 0, COLUMNS // 4 :] = ends[:, 1, : -COLUMNS // 4] = -torch.inf  # each lies in its own outer quarter
    (rows, row_doubts), (columns, column_doubts) = _expected(margins.mT), _expected(ends)
    return list(map(_outline, rows + ROWS.start, row_doubts, columns * _STEP, column_doubts * _STEP))


def _expected(logits: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis: the place, by a mean that favours the peak, and the expected distance from it."""
    logits, places = logits.contiguous(), torch.arange(logits.shape[-1], device=logits.device) + 0.5
    place = (2 * logits).softmax(-1) @ places
    doubt = (logits.softmax(-1) * (places - place[..., None]).abs()).sum(-1)
    return place.cpu().numpy(), doubt.cpu().numpy()


def _outline(rows: np.ndarray, row_doubts: np.ndarray, ends: np.ndarray, end_doubts: np.ndarray) -> Outline:
    rows = ndimage.gaussian_filter1d(rows, 1.5, mode="nearest")
    femur, tibia, *doubts = (np.interp(CENTRES, (np.arange(COLUMNS) + 0.5) * _STEP, it) for it in (*rows, *row_doubts))
    margins = Margins(femur, tibia, *ends.tolist())
    doubt = max(it[columns].mean() for it in doubts for columns in margins.weight_bearing())
    return Outline(margins, float(doubt), float(end_doubts.max()))
