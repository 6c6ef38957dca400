"""Training windows for the locator. Every OAI crop is an exact box, so a known warp of it gives an exact target."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from monai_siamgap.anatomy.locator_nets import (
    EXAMINER_WINDOW,
    JOINT_ROW,
    KNEE,
    NO_KNEE,
    REPLACED,
    SCOUT_BOX,
    SCOUT_WINDOW,
    local_contrast,
)
from monai_siamgap.transforms.pixels import normalize, resize
from scripts.locator.drawings import SIDE, hardware, implant, stranger

BOX = EXAMINER_WINDOW[1]
CANVAS = (round(SCOUT_WINDOW[0] * BOX / SCOUT_BOX), round(SCOUT_WINDOW[1] * BOX / SCOUT_BOX))


class Scenes(NamedTuple):
    """Canvases centred on a box's joint row, and what the examiner should make of each."""

    canvases: torch.Tensor
    labels: torch.Tensor
    moves: torch.Tensor
    fibula_left: torch.Tensor

    def for_scout(self) -> torch.Tensor:
        return local_contrast(resize(self.canvases, SCOUT_WINDOW))

    def for_examiner(self) -> torch.Tensor:
        """Some windows are negatives, since the locator only guesses their polarity."""
        left, bottom = (CANVAS[1] - BOX) // 2, CANVAS[0] // 2 + round((1 - JOINT_ROW) * BOX)
        windows = self.canvases[..., bottom - EXAMINER_WINDOW[0] : bottom, left : left + BOX]
        return normalize(torch.where(chance(len(windows), 0.12), -windows, windows))


def uniform(count: int, low: float, high: float) -> torch.Tensor:
    return torch.empty(count, 1, 1, 1).uniform_(low, high)


def chance(count: int, share: float) -> torch.Tensor:
    return uniform(count, 0, 1) < share


def field(count: int, planes: int, cells: int, size: tuple[int, int]) -> torch.Tensor:
    """Smooth noise with about ``cells`` bumps a side."""
    return F.interpolate(torch.randn(count, planes, cells, cells), size, mode="bicubic")


def blur(images: torch.Tensor, factor: float) -> torch.Tensor:
    height, width = images.shape[2:]
    small = resize(images, (round(height / factor), round(width / factor)))
    return F.interpolate(small, (height, width), mode="bilinear")


class Studio:
    """Makes scenes from training knees, with torch's global generator.

    Args:
        crops: standard crops ``[N, 1, 299, 299]``.
        grades: their KL grades. Severe knees are rare and the hardest to find, so they are drawn more often.
        is_right: whether each is a right knee, whose fibula is at image left.
        drawings: how many things to draw that are no knee.
    """

    def __init__(self, crops: torch.Tensor, grades: torch.Tensor, is_right: torch.Tensor, drawings: int) -> None:
        random = np.random.default_rng(0)
        small = torch.cat([resize(chunk / 255, SIDE) for chunk in crops.split(256)])
        self.crops = torch.where(is_right.view(-1, 1, 1, 1), small, small.flip(3))  # all with the fibula at left
        self.weights = grades.bincount()[grades] ** -0.6
        self.implants = torch.from_numpy(np.stack([implant(random) for _ in range(drawings // 2)]))
        self.hardware = torch.from_numpy(np.stack([hardware(random) for _ in range(drawings // 10)]))
        self.strangers = torch.from_numpy(np.stack([stranger(random) for _ in range(drawings)]))[:, None]
        x, y = ((torch.arange(length) + 0.5 - length / 2) / BOX for length in CANVAS[::-1])
        self.x, self.y = torch.meshgrid(x, y, indexing="xy")

    def batch(self, unit: int) -> Scenes:
        """Sixteen times ``unit`` scenes of every kind."""
        kinds = [
            self.framed(self._knees(7 * unit), KNEE),
            self.framed(self._with_metal(self._knees(2 * unit), self.implants), REPLACED),
            self.framed(self._chimeras(2 * unit), NO_KNEE),
            self.framed(self._others(2 * unit), NO_KNEE),
            self._off_the_joint(unit),
            self._turned(3 * unit // 2),
            self._melted(unit // 2),
        ]
        canvases, *targets = (torch.cat(parts) for parts in zip(*kinds, strict=True))
        return Scenes(self._mar(self._expose(canvases)), *targets)

    def well_framed_knees(self, count: int) -> Scenes:
        """Knees as the examiner meets them once their box has settled."""
        scenes = self.framed(self._knees(count), KNEE, reach=0.3)
        return scenes._replace(canvases=self._mar(self._expose(scenes.canvases)))

    def framed(self, crops: torch.Tensor, label: int, reach: float = 1.0) -> Scenes:
        """The joint within the examiner's reach, and often nearly in the middle."""
        count = len(crops)
        reaches = reach * uniform(count, 0.1, 1.3).clamp(max=1).view(-1, 1)
        moves = (2 * torch.rand(count, 4) - 1) * torch.tensor([0.17, 0.17, 0.33, 0.7]) * reaches
        moves[:, 3] = moves[:, 2] + moves[:, 3] * torch.rand(count).mul(2).clamp(max=1)
        angles = (torch.randn(count, 1, 1, 1) * 0.11).clamp(-0.35, 0.35)
        return self._shoot(crops, label, moves, angles, bend=0.008)

    def _pick(self, bank: torch.Tensor, count: int) -> torch.Tensor:
        picked = bank[torch.randint(len(bank), (count,))]
        return torch.where(chance(count, 0.5), picked.flip(3), picked)

    def _knees(self, count: int) -> torch.Tensor:
        knees = self.crops[torch.multinomial(self.weights, count, replacement=True)]
        return torch.where(chance(count, 0.08), self._with_metal(knees, self.hardware), knees)

    def _with_metal(self, knees: torch.Tensor, bank: torch.Tensor) -> torch.Tensor:
        count = len(knees)
        metal, insert = self._pick(bank, count).chunk(2, 1)
        knees = torch.lerp(knees, blur(knees, 12) * uniform(count, 0.7, 1), insert) * uniform(count, 0.45, 0.92)
        shine = 0.97 + field(count, 1, 5, (SIDE, SIDE)) * uniform(count, 0, 0.03)
        return torch.lerp(knees, shine, metal * uniform(count, 0.85, 1))

    def _others(self, count: int) -> torch.Tensor:
        """Drawings, some with the grain and edges of real bone laid over them."""
        knees = self._pick(self.crops, count).transpose(2, 3)
        return self._pick(self.strangers, count) + (knees - blur(knees, 8)) * uniform(count, -1, 2).clamp(min=0)

    def _chimeras(self, count: int) -> torch.Tensor:
        """Real bone in the wrong shape: joints of one condyle, of two like bones, and of bones that overlap."""
        knees, others = self._pick(self.crops, count), self._pick(self.crops, count)
        row, half = int(torch.randint(66, 80, ())), int(torch.randint(30, 46, ()))
        femur, tibia, condyle = knees[..., :row, :], knees[..., row:, :], knees[..., 20:118, :half]
        shapes = [
            torch.cat([femur, femur.flip(2)], 2)[..., :SIDE, :],
            torch.cat([tibia.flip(2), tibia], 2),
            torch.cat([condyle, condyle.flip(3)], 3),
            torch.cat([condyle, others[..., 20:118, -half:]], 3),
            knees[..., : half + 14],
            torch.cat([knees[..., SIDE // 2 :], others[..., : SIDE // 2]], 3),  # between two legs
            torch.cat([femur[..., :52, :], others[..., 88:, :]], 2),
            (knees.transpose(2, 3) + others.flip(2)) / 2,
        ]
        stacked = torch.stack([resize(shape, SIDE) for shape in shapes])
        return stacked[torch.randint(len(shapes), (count,)), torch.arange(count)]

    def _off_the_joint(self, count: int) -> Scenes:
        moves = (2 * torch.rand(count, 3) - 1) * torch.tensor([0.5, 0.5, 0.9])
        axis = torch.randint(3, (count,))
        beyond = torch.tensor([0.33, 0.3, 0.62])[axis] * (1 + torch.rand(count))
        moves[torch.arange(count), axis] = beyond * (2 * torch.randint(2, (count,)) - 1)
        moves = torch.cat([moves, moves[:, 2:] + torch.randn(count, 1) * 0.15], 1)
        return self._shoot(self._knees(count), NO_KNEE, moves, uniform(count, -0.4, 0.4), bend=0.02)

    def _turned(self, count: int) -> Scenes:
        """Knees that are not upright, so that of a film's four turns only one shows a knee."""
        knees = self._knees(count)
        knees = torch.where(chance(count, 0.15), self._with_metal(knees, self.implants), knees)
        angles = torch.where(chance(count, 0.5), uniform(count, 2.8, 3.5), uniform(count, 0.85, 2 * math.pi - 0.85))
        return self._shoot(knees, NO_KNEE, torch.randn(count, 4) * torch.tensor([0.1, 0.1, 0.2, 0.2]), angles, 0.015)

    def _melted(self, count: int) -> Scenes:
        moves, angles = torch.randn(count, 4) * 0.1, uniform(count, -0.5, 0.5)
        return self._shoot(self._knees(count), NO_KNEE, moves, angles, bend=0.12)

    def _shoot(self, crops: torch.Tensor, label: int, moves: torch.Tensor, angles: torch.Tensor, bend: float) -> Scenes:
        count = len(crops)
        across, down, wider, taller = moves.T.reshape(4, count, 1, 1, 1)
        x, y = (self.x - across) / wider.exp(), (self.y - down) / taller.exp()
        # A strip, or a knee at the film's edge, ends early; the locator repeats its last row or column.
        y = y.clamp(-uniform(count, 0.15, 0.7), uniform(count, 0.1, 0.55)).where(chance(count, 0.35), y)
        x = x.clamp(-uniform(count, 0.38, 0.6), uniform(count, 0.38, 0.6)).where(chance(count, 0.2), x)
        x, y = x * angles.cos() - y * angles.sin(), x * angles.sin() + y * angles.cos()
        # In a deformed knee the tibia slips and tilts under the femur.
        slip = uniform(count, -0.05, 0.05) * (y * 30).tanh() + uniform(count, -0.2, 0.2) * y.abs()
        mirrored = chance(count, 0.5)
        column = (x + slip * chance(count, 0.3)) * (1 - 2 * mirrored)
        points = torch.cat([column + 0.5, y + JOINT_ROW], 1) + field(count, 2, 6, CANVAS) * bend
        # The crop's own edge moves about, so that the seam tells nothing of the box.
        inset = torch.rand(2, count, 2, 1, 1).square() * torch.tensor([0.07, 0.2]).view(2, 1, 1)
        grid = points.clamp(inset[0], 1 - inset[1]).permute(0, 2, 3, 1) * 2 - 1
        canvases = F.grid_sample(crops, grid, padding_mode="border", align_corners=False)
        return Scenes(self._surround(canvases, x, y), torch.full((count,), label), moves, ~mirrored.flatten())

    def _surround(self, canvases: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Beside the bones: soft tissue, the leg's outline, and then air, a collimator or a white margin."""
        count = len(canvases)
        for side in (x, -x):
            beyond = (side - uniform(count, 0.42, 0.6)).clamp(min=0)
            tissue = uniform(count, 0, 0.6) + field(count, 1, 7, CANVAS) * uniform(count, 0, 0.05)
            canvases = torch.lerp(canvases, tissue, (beyond * uniform(count, -3, 8)).clamp(0, 1))
            skin = uniform(count, 0.47, 0.95) + y * uniform(count, -0.25, 0.25)
            air = torch.where(chance(count, 0.12), uniform(count, 0.3, 1.1), uniform(count, -0.3, 0.05))
            canvases = torch.lerp(canvases, air, ((side - skin) * uniform(count, 2, 5).exp()).clamp(0, 1))
        return canvases

    def _expose(self, canvases: torch.Tensor) -> torch.Tensor:
        """The looks of other hospitals' films: flattened, edge-enhanced, soft, grainy, dark or burnt out."""
        count = len(canvases)
        films = ((canvases + 0.3) / 1.3).clamp(0, 1) ** uniform(count, -0.7, 0.8).exp()
        films = films + field(count, 1, 3, CANVAS) * uniform(count, 0, 0.06)
        films = films + field(count, 1, 14, CANVAS) * uniform(count, -0.01, 0.015).clamp(min=0)
        films = torch.lerp(films, films - blur(films, 16) + 0.5, uniform(count, -0.5, 0.85).clamp(min=0))
        films = films + (films - blur(films, 4)) * uniform(count, -1, 1.5).clamp(min=0)
        films = torch.lerp(films, blur(films, 1.7), uniform(count, -1, 1).clamp(min=0))
        films = torch.where(chance(count, 0.2), _blur_along_an_axis(films), films)
        films = films + torch.randn_like(films) * uniform(count, -0.015, 0.015).clamp(min=0)
        return (films * uniform(count, 0.5, 1.15)).clamp(0, 1)

    def _mar(self, films: torch.Tensor) -> torch.Tensor:
        """A narrow display window on some films, which burns bone out as white as metal, and a frame on others."""
        count = len(films)
        middle = films[..., 30:-30, 25:-25]
        level, spread = middle.mean((2, 3), keepdim=True), middle.std((2, 3), keepdim=True) + 1e-3
        windowed = ((films - level) / spread + uniform(count, -0.5, 0.5)) / uniform(count, 1.5, 4) + 0.5
        films = torch.where(chance(count, 0.15), windowed.clamp(0, 1), films)
        outside = (self.x < -uniform(count, 0.42, 0.7)) | (self.x > uniform(count, 0.42, 0.7))
        outside |= (self.y < -uniform(count, 0.3, 0.7)) | (self.y > uniform(count, 0.3, 0.6))
        return torch.where(outside & chance(count, 0.08), chance(count, 0.6).float(), films)


def _blur_along_an_axis(films: torch.Tensor) -> torch.Tensor:
    """So that the direction of a film's blur tells nothing of its aspect."""
    size = list(CANVAS)
    size[int(torch.randint(2, ()))] //= 2
    return F.interpolate(resize(films, (size[0], size[1])), CANVAS, mode="bilinear")
