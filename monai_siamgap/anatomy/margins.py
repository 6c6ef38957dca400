"""The margins of a joint space on the standard crop, and the narrowest place of each compartment."""

from typing import NamedTuple

import numpy as np

from monai_siamgap.transforms import CROP_SIZE

WEIGHT_BEARING = (0.1, 0.25)
"""The part of a compartment that is measured, in shares of the plateau's width from its own edge."""

CENTRES = np.arange(CROP_SIZE) + 0.5
"""Of the crop's rows or columns. Coordinates run from its top left corner."""

_CONTACT = 1.0  # pixels; margins that are closer than this cannot be told apart
_FINE = 4  # points on a margin for each column

Point = tuple[float, float]


class Caliper(NamedTuple):
    """The shortest line across a compartment, from ``femur`` to ``tibia`` as ``(x, y)``, and its ``length``."""

    femur: Point
    tibia: Point
    length: float


class Margins(NamedTuple):
    """A joint space.

    Attributes:
        femur: ``[299]``, the height of the femur's lower margin in each column.
        tibia: ``[299]``, the same for the floor of the tibial plateau and its spines.
        left, right: where the plateau ends.
    """

    femur: np.ndarray
    tibia: np.ndarray
    left: float
    right: float

    def mirrored(self) -> "Margins":
        """The same on the mirrored crop."""
        return Margins(self.femur[::-1], self.tibia[::-1], CROP_SIZE - self.right, CROP_SIZE - self.left)

    def over_plateau(self) -> np.ndarray:
        """Which columns lie between the plateau's ends."""
        return np.abs(CENTRES - (self.left + self.right) / 2) < (self.right - self.left) / 2

    def weight_bearing(self) -> np.ndarray:
        """``[2, 299]``: which columns are measured, at image left and at image right."""
        inward = np.stack([CENTRES - self.left, self.right - CENTRES]) / (self.right - self.left)
        return (inward >= WEIGHT_BEARING[0]) & (inward <= WEIGHT_BEARING[1])

    def mask(self) -> np.ndarray:
        """``[299, 299]``: which pixels lie in the joint space."""
        rows = CENTRES[:, None]
        return (rows > self.femur) & (rows < self.tibia) & self.over_plateau()

    def outline(self) -> np.ndarray:
        """``[N, 2]`` points ``(x, y)``: rightward along the femur, and back along the tibia."""
        x = np.linspace(self.left, self.right, 64)
        tibia = self._on(self.tibia, x)
        return np.concatenate([np.minimum(self._on(self.femur, x), tibia), tibia[::-1]])

    def plateau(self, pixel: Point = (1, 1)) -> float:
        """The plateau's width, given a ``pixel``'s width and height. It is measured along the joint's tilt."""
        floors = np.array([(CENTRES[it].mean(), self.tibia[it].mean()) for it in self.weight_bearing()])
        across, down = (floors[1] - floors[0]) * pixel
        return float((self.right - self.left) * pixel[0] * np.hypot(1, down / across))

    def calipers(self, pixel: Point = (1, 1)) -> list[Caliper]:
        """At image left and at image right. Their lengths are in the unit of ``pixel``, and 0 for bone on bone."""
        calipers = []
        for columns in self.weight_bearing():
            x = CENTRES[columns]
            femur = self._on(self.femur, x)
            tibia = self._on(self.tibia, np.linspace(x[0], x[-1], _FINE * (len(x) - 1) + 1))
            if (heights := (self.tibia - self.femur)[columns]).min() < _CONTACT:
                contact = tibia[_FINE * heights.argmin()].tolist()
                calipers.append(Caliper(tuple(contact), tuple(contact), 0.0))
                continue
            lengths = np.hypot(*((femur[:, axis, None] - tibia[:, axis]) * pixel[axis] for axis in (0, 1)))
            start, end = np.unravel_index(lengths.argmin(), lengths.shape)
            calipers.append(Caliper(tuple(femur[start].tolist()), tuple(tibia[end].tolist()), float(lengths.min())))
        return calipers

    @staticmethod
    def _on(margin: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.column_stack([x, np.interp(x, CENTRES, margin)])
