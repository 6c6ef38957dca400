"""A film and its knees while their pixels are at hand."""

import os
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydicom import Dataset

from monai_siamgap.errors import Refusal
from monai_siamgap.radiographs.film_tags import FilmTags, pseudonym
from monai_siamgap.radiographs.radiograph import Radiograph
from monai_siamgap.radiographs.tags import header_if_any
from monai_siamgap.radiographs.versions import version_hash
from monai_siamgap.records.boxes import CROP_SIZE, Box
from monai_siamgap.records.films import FilmRecord
from monai_siamgap.records.knees import KneeRecord
from monai_siamgap.records.measurements import MeasurementInfo
from monai_siamgap.records.names import side_in_text
from monai_siamgap.records.rows import table_rows


@dataclass(frozen=True, kw_only=True, slots=True, eq=False)
class Finding(KneeRecord):
    """A knee's record, with what is too large to store.

    Attributes:
        whole_box: the ``box`` as the locator gave it, which can reach beyond the image.
        fibula: the side of the image on which it lies, ``left`` or ``right``; empty if that is not clear.
        aspect, is_distorted: as in :class:`Detection`.
        pixels: ``[1, H, W]``, the whole box in the film's own greys, if the knee can be graded.
        crop: of a graded knee, those pixels as a standard crop: ``[1, 299, 299]``, 8 bits, bone bright.
        heat: the Grad-CAM map over the crop, if it was asked for.
        features: ``[F]``, what the network's head read.
        patch_features: ``[2, F]``, those of the patches at image left and right, if the network reads patches.
    """

    whole_box: Box | None = field(default=None, repr=False)
    fibula: str = field(default="", repr=False)
    aspect: float = field(default=1.0, repr=False)
    is_distorted: bool = field(default=False, repr=False)
    pixels: torch.Tensor | None = field(default=None, repr=False)
    crop: torch.Tensor | None = field(default=None, repr=False)
    heat: torch.Tensor | None = field(default=None, repr=False)
    features: torch.Tensor | None = field(default=None, repr=False)
    patch_features: torch.Tensor | None = field(default=None, repr=False)

    @property
    def record(self) -> KneeRecord:
        """The record alone."""
        return KneeRecord(**{it.name: getattr(self, it.name) for it in fields(KneeRecord)})

    @property
    def joint_space(self) -> torch.Tensor | None:
        """That measurement's boolean ``[299, 299]`` mask over the crop, unless its outline cannot be trusted."""
        result = self.measurements.get("joint_space")
        return None if result is None or result.mask is None else torch.from_numpy(result.mask)

    def on_film(self, points: ArrayLike) -> np.ndarray:
        """Points ``(x, y)`` of the crop, on the upright film."""
        assert self.crop_box is not None
        box = self.crop_box
        return np.asarray(points) * (box.width / CROP_SIZE, box.height / CROP_SIZE) + box[:2]


@dataclass(frozen=True)
class FilmResult:
    """What came of one file.

    Attributes:
        path: the file.
        file: its name in the rows.
        film: its radiograph, upright, if it could be read.
        findings: its knees from image left to right; at least one.
        measurements: those that its graded knees have.
        image: as in :class:`FilmRecord`.
    """

    path: Path
    file: str
    film: Radiograph | None = field(repr=False)
    findings: list[Finding]
    measurements: tuple[MeasurementInfo, ...] = field(default=(), repr=False)
    image: str = field(default="", repr=False)

    @classmethod
    def read(cls, file: str | os.PathLike[str], reader: Callable[[Path], Radiograph]) -> Self:
        """A file's radiograph, or the reason why it has none. No knee is looked for yet."""
        try:
            film = reader(Path(file))
        except Refusal as refusal:
            return cls(Path(file), os.fspath(file), None, [Finding().refused(refusal)])
        return cls(Path(file), os.fspath(file), film, [Finding()], image=film.image)

    @cached_property
    def header(self) -> Dataset | None:
        """A DICOM file's header, even if its pixels were refused."""
        return self.film.header if self.film else header_if_any(self.path)

    @property
    def tags(self) -> FilmTags:
        """What that says."""
        return self.film.tags if self.film else FilmTags.of(self.header)

    @cached_property
    def version(self) -> str:
        """As in :class:`FilmRecord`; empty without an :attr:`image`."""
        if not self.image or self.header is None:
            return ""
        film = self.film
        effect = (film.digest, film.aspect, film.spacings) if film else self.findings[0].reason_code
        sides = sorted(set(map(side_in_text, self.tags.descriptions)) - {""})  # archives fill descriptions in
        return version_hash(self.header, astuple(replace(self.tags, descriptions=(), body_part="")), sides, effect)

    @property
    def has_grade(self) -> bool:
        """Whether any knee was graded."""
        return any(knee.grade is not None for knee in self.findings)

    @property
    def shows_a_knee(self) -> bool:
        """Whether the locator or the tags say so."""
        return any(knee.box for knee in self.findings) or self.tags.body_part == "knee"

    def record(self, salt: Sequence[str] = ()) -> FilmRecord:
        """What is known of the file without a results folder. The ``salt`` goes into the hashes of its patient."""
        tags, film = self.tags, self.film
        return FilmRecord(
            file=self.file,
            knees=tuple(knee.record for knee in self.findings),
            base="" if self.path.is_absolute() else str(Path.cwd()),
            patient=pseudonym(tags.patient, salt),
            marks=tags.marks(salt),
            date=tags.date,
            body_part=tags.body_part,
            pixels=film.digest if film else "",
            turns=film.turns if film else 0,
            is_crop=bool(film and [it.whole_box for it in self.findings if it.whole_box] == [film.frame]),
            image=self.image,
            version=self.version,
        )

    def rows(self) -> list[dict[str, Any]]:
        """The findings as rows of ``predictions.csv``."""
        return table_rows(self.file, self.findings, self.measurements)
