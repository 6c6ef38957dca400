"""Writing a training dataset: ``crops/``, ``labels.csv`` and ``unmatched.csv``, split by patient."""

import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from PIL import Image

from monai_siamgap.datasets.splits import split_knees
from monai_siamgap.files import file_digest, require_empty, write_csv
from monai_siamgap.labels.layouts import SPLITS, LabelledCrop
from monai_siamgap.transforms.crop import StandardizeCrop

logger = logging.getLogger(__name__)

_SHOWN = 20
_COLUMNS = ("grade", "patient", "split", "side", "source", "date", "visit")

LeftOut = list[tuple[str, str]]
"""Rows, films and knees that are not in a dataset, each with the reason."""


class DatasetWriter:
    """Use it in a ``with`` block, which leaves no crop behind if it fails.

    Args:
        folder: new or empty.
    """

    def __init__(self, folder: Path) -> None:
        require_empty(folder)
        self._folder, self._crops, self._count = folder, folder / "crops", 0

    def __enter__(self) -> Self:
        self._crops.mkdir(parents=True)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            shutil.rmtree(self._crops, ignore_errors=True)

    def save(self, pixels: torch.Tensor) -> Path:
        """Save the standard crop of a knee's box. It stays only if :meth:`finish` is given its label."""
        self._count += 1
        Image.fromarray(StandardizeCrop()(pixels)[0].numpy()).save(path := self._crops / f"{self._count:06d}.png")
        return path

    def finish(self, knees: Sequence[LabelledCrop], left_out: LeftOut) -> LeftOut:
        """Split the knees, with identical images together; write the tables; and give all that was left out."""
        by_image, left_out = defaultdict(list), list(left_out)
        for knee in knees:
            by_image[file_digest(knee.path)].append(knee)
        identical = [_in_one_split(copies, left_out) for copies in by_image.values()]
        kept = split_knees([knee for copies in identical for knee in copies], together=identical)
        for path in set(self._crops.iterdir()) - {knee.path for knee in kept}:
            path.unlink()
        write_csv(self._folder / "unmatched.csv", ["what", "why"], left_out)
        lines = sorted([f"crops/{it.path.name}", *(getattr(it, name) for name in _COLUMNS)] for it in kept)
        write_csv(self._folder / "labels.csv", ["file", *_COLUMNS], lines)

        for what, why in left_out[:_SHOWN]:
            logger.info("Left out: %s: %s", what, why)
        splits = ", ".join(f"{count} {split}" for split, count in Counter(it.split for it in kept).most_common())
        logger.info(
            "%d knees (%s) are in %s. %d left out: see unmatched.csv there.",
            len(kept),
            splits,
            self._folder,
            len(left_out),
        )
        return left_out


def _in_one_split(copies: list[LabelledCrop], left_out: LeftOut) -> list[LabelledCrop]:
    """Of identical images that a table puts in several splits, those of the first: the others would leak."""
    first = min(copies, key=lambda knee: (*SPLITS, "").index(knee.split))
    leaking = [knee for knee in copies if knee.split not in (first.split, "")]
    left_out += [
        (it.source, f"the same image as {first.source}, which the table puts in {first.split}") for it in leaking
    ]
    return [knee for knee in copies if knee not in leaking]
