"""What is known of one knee, or of a file that gave none."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from monai_siamgap.errors import Refusal
from monai_siamgap.grades import PROBABILITY_COLUMNS, probability_cells
from monai_siamgap.measurements.joint_space import JSW_COLUMNS, JointSpace
from monai_siamgap.radiographs import Radiograph
from monai_siamgap.radiographs.borders import inside_borders
from monai_siamgap.records.boxes import Box
from monai_siamgap.transforms import StandardizeCrop

COLUMNS = (
    "file",
    "status",
    "reason",
    "side",
    "side_source",
    "grade",
    *PROBABILITY_COLUMNS,
    *Box._fields,
    "reason_code",
    "second_look",
    *JSW_COLUMNS,
)
SURE_FROM = 0.7
"""A knee needs a second look if its grade's probability is under this; see ``scripts/measure_second_look.py``."""


@dataclass
class Finding:
    """One row of ``predictions.csv``: a graded knee, a refused knee, or a refused file.

    Attributes:
        file: the path as given.
        refusal: why there is no grade, if there is none.
        side: ``R``, ``L`` or empty.
        side_source: what says so.
        probabilities: of each KL grade that the model knows.
        box: in the upright film's pixels. Unlike the row's, it can reach beyond the image.
        pixels: ``[1, H, W]``, the box in the film's own greys, if the knee can be graded.
        heat: the Grad-CAM map over the :attr:`crop`, if it was asked for.
        features: ``[F]``, what the network's head read.
        fibula: the side of the image on which it lies, ``left`` or ``right``; empty if that is not clear.
        measured: the joint space of a graded knee, unless its outline cannot be trusted.
    """

    file: str
    refusal: Refusal | None = None
    side: str = ""
    side_source: str = ""
    probabilities: dict[int, float] = field(default_factory=dict)
    box: Box | None = None
    pixels: torch.Tensor | None = field(default=None, repr=False)
    heat: torch.Tensor | None = field(default=None, repr=False)
    features: torch.Tensor | None = field(default=None, repr=False)
    fibula: str = field(default="", repr=False)
    measured: JointSpace | None = field(default=None, repr=False)

    @cached_property
    def crop(self) -> torch.Tensor | None:
        """The pixels as a standard crop: ``[1, 299, 299]``, 8 bits, bone bright."""
        return None if self.pixels is None else StandardizeCrop()(self.pixels)

    @property
    def crop_box(self) -> Box | None:
        """The :attr:`crop`'s place on the upright film: the box, less any plain borders in it."""
        if self.box is None or self.pixels is None:
            return None
        _, height, width = self.pixels.shape
        inside = inside_borders(self.pixels[0].numpy())
        return inside.scaled(self.box.width / width, self.box.height / height).shifted(self.box.x0, self.box.y0)

    @property
    def joint_space(self) -> torch.Tensor | None:
        """A boolean ``[299, 299]`` mask over the :attr:`crop`, unless the outline cannot be trusted."""
        return None if self.measured is None else torch.from_numpy(self.measured.margins.mask())

    @property
    def reason(self) -> str:
        """The refusal's cause and remedy; empty for a graded knee."""
        return self.refusal.reason if self.refusal else ""

    @property
    def reason_code(self) -> str:
        """The refusal's :class:`ReasonCode`; empty for a graded knee."""
        return self.refusal.code.value if self.refusal else ""

    @property
    def grade(self) -> int | None:
        """The likeliest KL grade, or None if refused."""
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)


@dataclass
class FilmResult:
    """A file, its radiograph if it could be read, and its findings: at least one."""

    path: Path
    film: Radiograph | None
    findings: list[Finding]

    def rows(self) -> list[dict[str, Any]]:
        """The findings by ``COLUMNS``, with None in empty cells of numbers."""
        rows = []
        for it in self.findings:
            row: dict[str, Any] = dict.fromkeys(COLUMNS) | {"file": it.file, "reason": it.reason, "grade": it.grade}
            row |= {"status": "refused" if it.reason else "graded", "side": it.side, "side_source": it.side_source}
            row["reason_code"] = it.reason_code
            if it.probabilities:
                cells = probability_cells(list(it.probabilities), it.probabilities.values())
                row |= dict(zip(PROBABILITY_COLUMNS, cells, strict=True))
            if it.box and self.film:
                edges = it.box.within(self.film.frame)
                row |= {name: round(edge) for name, edge in edges._asdict().items()}
            rows.append(row | {"second_look": second_look(row)} | (it.measured.cells() if it.measured else {}))
        return rows


def second_look(row: dict[str, Any]) -> int:
    """1 if a reader should check a row's grade, else 0. A refused row has no grade to check."""
    return int(row["grade"] is not None and row[f"p_kl{row['grade']}"] < SURE_FROM)


def lead(row: dict[str, Any]) -> float:
    """By how much a graded row's likeliest grade leads the next in probability."""
    first, second, *_ = sorted(
        (p for name, p in row.items() if name.startswith("p_kl") and p is not None), reverse=True
    )
    return first - second
