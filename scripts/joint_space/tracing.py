"""Tracing both margins of the joint space without a network, by dynamic programming along the edges."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from monai_siamgap.anatomy.margins import CENTRES, Margins

_TOP, _BOTTOM = 88, 232
_X = np.arange(21, 280, 2)
_REACH = 3  # coarse rows that a margin can move from one column to the next

# A typical joint. It only breaks ties, apart from the notch, where edges are faint.
_ACROSS = (_X - 149) / 122
_TYPICAL = np.stack(
    [163 - 38 * np.exp(-((_ACROSS / 0.28) ** 2)) - 6 * _ACROSS**8, 181 - 30 * np.exp(-(np.abs(_ACROSS / 0.3) ** 3))]
)
_STIFFNESS = 0.12 - 0.08 * np.exp(-((_ACROSS / 0.4) ** 4))
_PULL_TO_PLACE, _PULL_TO_GAP = 0.0002, 0.002


def trace(crops: np.ndarray) -> list[Margins]:
    """The margins in standard crops ``[N, 299, 299]``. It needs a dark gap, so it fails on bone on bone."""
    edges = torch.from_numpy(np.stack([_edges(crop) for crop in crops]))
    coarse = ndimage.gaussian_filter1d(_best_paths(F.max_pool2d(edges, (2, 1))) * 2 + 0.5, 1.2, mode="nearest")
    rows = torch.arange(_BOTTOM - _TOP)[:, None]
    nearby = (2 * edges - (rows - torch.from_numpy(coarse)[:, :, None]) ** 2 / 4).softmax(2)
    fine = ndimage.gaussian_filter1d((nearby * rows).sum(2).numpy(), 1.5, mode="nearest") + _TOP + 0.5
    lines = [[np.interp(CENTRES, _X + 0.5, line) for line in pair] for pair in fine]
    return [Margins(femur, tibia, *_ends(crop, tibia)) for crop, (femur, tibia) in zip(crops, lines, strict=True)]


def _edges(crop: np.ndarray) -> np.ndarray:
    """``[2, rows, columns]``: the evidence for each margin.

    The femur ends where the film darkens downward. The plateau's floor is where it brightens into a dense band, which
    tells it from the plateau's rims.
    """
    crop = crop.astype(np.float32)
    rise = _levelled(ndimage.gaussian_filter(crop, (1.3, 2), order=(1, 0))[_TOP:_BOTTOM, _X])
    smooth = ndimage.gaussian_filter(crop, (1.2, 2.5))[:, _X]
    band = _levelled((smooth - ndimage.gaussian_filter1d(smooth, 10, 0))[_TOP + 3 : _BOTTOM + 3])
    return np.stack([3 * np.tanh(-rise / 3), 3.6 * np.tanh((rise + 0.6 * band) / 6)])


def _levelled(values: np.ndarray) -> np.ndarray:
    return values / (np.sqrt(ndimage.gaussian_filter1d(np.square(values[20:-20]).mean(0), 6)) + 1e-3)


def _best_paths(edges: torch.Tensor) -> np.ndarray:
    """``[N, 2, columns]``: the rows of both margins at once, so that the femur stays above the tibia."""
    heights, moves = torch.arange(_TOP, _BOTTOM, 2) + 0.5, torch.arange(-_REACH, _REACH + 1)
    gaps, typical = heights - heights[:, None], torch.from_numpy(_TYPICAL).float()
    slopes = typical.diff(prepend=typical[:, :1])[..., None]
    bends = torch.from_numpy(_STIFFNESS).float()[:, None] * (2 * moves + slopes) ** 2
    edges = edges - _PULL_TO_PLACE * (heights[:, None] - typical[:, None]) ** 2

    totals: list[torch.Tensor] = []  # for each column, the best score of a path to each pair of rows
    for column, usual in enumerate(typical[1] - typical[0]):
        total = edges[:, 0, :, column, None] + edges[:, 1, None, :, column]
        total -= torch.where(gaps < 0, 1e4, _PULL_TO_GAP * (gaps - usual) ** 2)
        totals.append(total + _reach(_reach(totals[-1], 1, bends[0, column]), 2, bends[1, column]) if column else total)

    knees = torch.arange(len(edges))
    path = [torch.stack(torch.unravel_index(totals[-1].flatten(1).argmax(1), gaps.shape))]
    for column in range(len(_X) - 1, 0, -1):
        femur, tibia = (path[-1][..., None] + moves).clamp(0, len(heights) - 1)
        before = totals[column - 1][knees[:, None, None], femur[:, :, None], tibia[:, None]]
        best = (before - bends[0, column, :, None] - bends[1, column]).flatten(1).argmax(1)
        path.append(torch.stack([femur[knees, best // len(moves)], tibia[knees, best % len(moves)]]))
    return torch.stack(path[::-1], 2).transpose(0, 1).numpy()


def _reach(totals: torch.Tensor, axis: int, costs: torch.Tensor) -> torch.Tensor:
    padded = F.pad(totals, (0, 0) * (2 - axis) + (_REACH, _REACH), value=-1e9)
    best = torch.full_like(totals, -torch.inf)
    for start, cost in enumerate(costs):
        torch.maximum(best, padded.narrow(axis, start, totals.shape[axis]) - cost, out=best)
    return best


def _ends(crop: np.ndarray, tibia: np.ndarray) -> list[float]:
    """Where the film darkens outward, just below the plateau."""
    rise, ends = ndimage.gaussian_filter(crop.astype(np.float32), (1, 1.5), order=(0, 1)), []
    for usual, inward in ((28, 1), (270, -1)):
        columns, floor = usual + inward * np.arange(-22, 32), int(tibia[usual + 22 * inward])
        edge = inward * rise[floor + 3 : floor + 18, columns].mean(0)
        ends.append(columns[(edge / (edge.std() + 1e-6) - ((columns - usual) / 14) ** 2 / 2).argmax()] + 0.5)
    return ends
