"""Moving a standard crop together with its margins."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from monai_siamgap.anatomy.margins import CENTRES, END_DEPTH, Margins
from monai_siamgap.records.boxes import CROP_SIZE

_SIZE = (CROP_SIZE, CROP_SIZE)
_JOINT = np.array([CROP_SIZE / 2, 168])


class Move(NamedTuple):
    """An affine map of the crop, as a 3 × 3 ``matrix`` on ``(x, y, 1)``."""

    matrix: np.ndarray

    @classmethod
    def of(cls, scale: float = 1, taller: float = 1, degrees: float = 0, shift: tuple[float, float] = (0, 0)) -> "Move":
        """About the joint's centre. A negative ``scale`` mirrors."""
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        linear = np.diag([scale, abs(scale) * taller]) @ [[cos, -sin], [sin, cos]]
        return cls(np.vstack([np.column_stack([linear, _JOINT + shift - linear @ _JOINT]), [0, 0, 1]]))

    def inverse(self) -> "Move":
        return Move(np.linalg.inv(self.matrix))

    def crop(self, crop: np.ndarray) -> np.ndarray:
        padded, sources = np.pad(crop, 64, "edge"), self.inverse().matrix[:2] + np.array([0, 0, 64])
        return np.asarray(
            Image.fromarray(padded).transform(_SIZE, Image.Transform.AFFINE, sources.ravel(), Image.Resampling.BILINEAR)
        )

    def margins(self, margins: Margins) -> Margins:
        lines = []
        for line in margins[:2]:
            x, y, _ = self.matrix @ [CENTRES, line, np.ones(CROP_SIZE)]
            lines.append(np.interp(CENTRES, np.sort(x), y[x.argsort()]))
        ends = [self.matrix[0] @ (end, np.interp(end, CENTRES, margins.tibia) + END_DEPTH, 1) for end in margins[2:]]
        return Margins(*lines, *sorted(ends))
