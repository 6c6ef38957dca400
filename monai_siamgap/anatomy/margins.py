"""The margins of a joint space on the standard crop, and the gaps between them."""

from typing import NamedTuple

import numpy as np

from monai_siamgap.transforms import CROP_SIZE

WEIGHT_BEARING = (0.1, 0.25)
"""The part of a compartment that is measured, in shares of the plateau's width from its own edge."""

FIXED_PLACE = (0.12, 0.2)
"""The part over which its width at a fixed place is averaged, in the same shares."""

END_DEPTH = 8
"""The rows below the floor at which the plateau's ends lie."""

CENTRES = np.arange(CROP_SIZE) + 0.5
"""Of the crop's rows or columns. Coordinates run from its top left corner."""

_CONTACT = 1.0  # pixels; margins that are closer than this cannot be told apart
_FINE = 4  # points on a margin for each column

Point = tuple[float, float]


class Caliper(NamedTuple):
    """A line across a compartment, from ``femur`` to ``tibia`` as ``(x, y)``, and its ``length``."""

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

    def tilt(self, pixel: Point = (1, 1)) -> float:
        """The slope of the line through both floors, in radians and downward to the right."""
        floors = np.array([(CENTRES[it].mean(), self.tibia[it].mean()) for it in self.weight_bearing()])
        across, down = (floors[1] - floors[0]) * pixel
        return float(np.arctan2(down, across))

    def plateau(self, pixel: Point = (1, 1)) -> float:
        """The plateau's width, given a ``pixel``'s width and height. It is measured along the joint's tilt."""
        return float((self.right - self.left) * pixel[0] / np.cos(self.tilt(pixel)))

    def calipers(self, pixel: Point = (1, 1)) -> list[Caliper]:
        """The shortest, at image left and right. Their lengths are in the unit of ``pixel``; 0 for bone on bone."""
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

    def fixed_calipers(self, pixel: Point = (1, 1)) -> list[Caliper]:
        """:meth:`calipers` at the ``FIXED_PLACE``, and at right angles to the plateau."""
        cos, sin = np.cos(tilt := self.tilt(pixel)), np.sin(tilt)
        level = np.array([[cos, -sin], [sin, cos]]) * np.reshape(pixel, (2, 1))  # to along and across the plateau
        femur, tibia = (self._on(it, CENTRES) @ level for it in (self.femur, self.tibia))
        floor = np.mean([tibia[it, 1].mean() for it in self.weight_bearing()])
        ends = (np.array([self.left, self.right]) * pixel[0] + (floor + END_DEPTH * pixel[1]) * sin) / cos
        calipers = []
        for edge, other in (ends, ends[::-1]):
            places = edge + (other - edge) * np.linspace(*FIXED_PLACE, 15)
            top, bottom = (float(np.interp(places, *it.T).mean()) for it in (femur, tibia))
            top = top if bottom - top >= _CONTACT * pixel[1] else bottom
            start, end = ([[places.mean(), top], [places.mean(), bottom]] @ np.linalg.inv(level)).tolist()
            calipers.append(Caliper(tuple(start), tuple(end), bottom - top))
        return calipers

    @staticmethod
    def _on(margin: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.column_stack([x, np.interp(x, CENTRES, margin)])
