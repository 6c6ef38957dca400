"""A knee's joint space in the film's own geometry: the width of each compartment, and where it was measured."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from monai_siamgap.measurements.margins import Caliper, Margins
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.records.boxes import Box
from monai_siamgap.transforms import CROP_SIZE

COMPARTMENTS = ("medial", "lateral")
JSW_COLUMNS = tuple(f"jsw_{compartment}_{unit}" for unit in ("pct", "mm") for compartment in COMPARTMENTS)

_PLATEAU_MM = (50, 125)  # a small knee, to a large and magnified one; beyond them the file's spacing is wrong


@dataclass(frozen=True)
class JointSpace:
    """An outline that can be trusted.

    Attributes:
        margins: on the standard crop.
        box: the standard crop's place on the upright film.
        calipers: by compartment, on the crop, with lengths in the film's columns. None if the fibula is not clear.
        plateau: the tibial plateau's width, in the film's columns.
        column_mm: a column's width in millimetres, if the file gives one that fits a knee.
        spacing_source: the DICOM tag that gave it, or ``header`` for other formats.
    """

    margins: Margins
    box: Box
    calipers: dict[str, Caliper]
    plateau: float
    column_mm: float | None = None
    spacing_source: str = ""

    @classmethod
    def measure(cls, margins: Margins, film: Radiograph, box: Box, fibula: str) -> Self | None:
        """Measure the margins of a crop from a ``box``, with its fibula at image ``left`` or ``right`` if known.

        Returns:
            None if the plateau runs off the film, since its width and its weight-bearing parts are then unknown.
        """
        across, down = box.width / CROP_SIZE, box.height / CROP_SIZE
        seen = box.within(film.frame)
        if margins.left < (seen.x0 - box.x0) / across or margins.right > (seen.x1 - box.x0) / across:
            return None
        # Without a spacing, a box that the locator found oblong shows how the film was squashed.
        pixel = (across, down * film.aspect if film.has_spacing or box == film.frame else across)
        left, right = margins.calipers(pixel)
        calipers = {"left": {"medial": right, "lateral": left}, "right": {"medial": left, "lateral": right}}
        plateau, spacing = margins.plateau(pixel), film.spacing
        is_plausible = spacing and _PLATEAU_MM[0] <= plateau * spacing.column_mm <= _PLATEAU_MM[1]
        return cls(margins, box, calipers.get(fibula, {}), plateau, *(spacing if spacing and is_plausible else ()))

    def cells(self) -> dict[str, float]:
        """Those of ``JSW_COLUMNS`` that are known."""
        units = {"pct": 100 / self.plateau, "mm": self.column_mm}
        return {
            f"jsw_{compartment}_{unit}": round(caliper.length * factor, 2)
            for unit, factor in units.items()
            for compartment, caliper in self.calipers.items()
            if factor
        }

    def on_film(self, points: ArrayLike) -> np.ndarray:
        """Points ``(x, y)`` of the crop, on the upright film."""
        return np.asarray(points) * (self.box.width / CROP_SIZE, self.box.height / CROP_SIZE) + self.box[:2]
