"""The tibial plateau's rim and floor in each compartment, which show how far the beam was off the plateau."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch

from monai_siamgap.anatomy.margins import WEIGHT_BEARING, Margins, Point
from monai_siamgap.anatomy.outliner import Outline
from monai_siamgap.anatomy.rim_net import INWARD, ROWS, RimNet, Window, network_input
from monai_siamgap.compute.acceleration import Accelerated
from monai_siamgap.networks.weights import load_strictly

MIDDLE = np.abs(INWARD - 0.22) < 0.06
"""The columns of a window over which the rim distance is averaged: the middle of the compartment."""

_WEIGHT_BEARING = np.digitize(INWARD, WEIGHT_BEARING) == 1
_MAX_DOUBT = 2.0
_MAX_DISTANCE = 22  # rows, or 9 % of the plateau; a beam so far off does not graze the floor, whatever band it shows
_CENTRES = np.arange(ROWS, dtype=np.float32) + 0.5


class Plateau(NamedTuple):
    """One compartment's part of the plateau. Doubts are in rows of the network's window, about the crop's pixels.

    Attributes:
        rim, floor: ``(x, y)`` on the crop, one above the other. None if their distance cannot be told.
        is_floor_trusted: whether the outline runs along a floor that can be seen, so that a width can be measured.
        rim_doubt: how far the network expects its rim to be off.
        floor_doubt: how far it expects the floor to lie from the outline's, in the weight-bearing part.
    """

    rim: Point | None
    floor: Point | None
    is_floor_trusted: bool
    rim_doubt: float = 0.0
    floor_doubt: float = 0.0

    @property
    def distance(self) -> float | None:
        """The rim distance, in the crop's rows."""
        return self.floor[1] - self.rim[1] if self.rim and self.floor else None


class RimTracer:
    """Sees both compartments with their outer edge at left, so mirroring a crop changes nothing but the sides."""

    def __init__(self, network: RimNet, device: str = "cpu") -> None:
        self.network, self.device = network.to(device), device

    @classmethod
    def from_weights(cls, weights: Path, device: str = "cpu") -> Self:
        """With a bundle's ``models/plateau_rim.pt``."""
        with torch.random.fork_rng([]):
            network = RimNet()
        load_strictly(network, weights)
        network.unet = Accelerated(network.unet)
        return cls(network, device)

    def __call__(self, crop: torch.Tensor, outline: Outline) -> list[Plateau]:
        """At image left and at image right of a standard crop ``[1, 299, 299]``."""
        windows = Window.pair(outline.margins)
        chances = self.chances(crop[0].numpy(), windows)
        return [_plateau(*it, outline.margins) for it in zip(windows, chances, strict=True)]

    @torch.no_grad()
    def chances(self, crop: np.ndarray, windows: list[Window]) -> np.ndarray:
        """``[N, 2, 24, 72]``: the probability of each row being the rim or the floor, in each column of the windows."""
        logits = self.network(network_input([it.cut(crop) for it in windows]).to(self.device))
        return logits.softmax(-1).cpu().numpy()


def likely_rows(chances: np.ndarray) -> np.ndarray:
    """A mean that favours the peak."""
    return np.square(chances) @ _CENTRES / np.square(chances).sum(-1)


def doubts(chances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The expected distance from some rows."""
    return (chances * np.abs(_CENTRES - rows[..., None])).sum(-1)


def _plateau(window: Window, chances: np.ndarray, margins: Margins) -> Plateau:
    rows = likely_rows(chances)
    rim_doubt = float(doubts(chances[0], rows[0])[MIDDLE].mean())
    floor_doubt = float(doubts(chances[1], window.rows_of(margins.tibia))[_WEIGHT_BEARING].mean())
    middle = rows[:, MIDDLE].mean(1)
    is_floor_trusted = floor_doubt <= _MAX_DOUBT and float(middle[1] - middle[0]) <= _MAX_DISTANCE
    x, (rim, floor) = float(window.x[MIDDLE].mean()), window.y_of(middle).tolist()
    plateau = Plateau((x, min(rim, floor)), (x, floor), is_floor_trusted, rim_doubt, floor_doubt)
    return plateau if rim_doubt <= _MAX_DOUBT else plateau._replace(rim=None, floor=None)
