"""Knee crops, decoded once and kept as one tensor."""

import tempfile
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from monai.utils import convert_to_numpy
from tqdm import tqdm

from monai_siamgap.compute.parallel import in_order
from monai_siamgap.datasets.digests import Digests, digests_of
from monai_siamgap.radiographs.reading import read_named
from monai_siamgap.transforms import CROP_SIZE


class CropDataset(Dataset):
    """Labelled knees whose standard crops stand in one tensor, so that a batch is one indexing operation.

    Args:
        data: records with ``image`` and ``label``, as :meth:`LabelledDataset.records` gives them.
        transform: takes a record to one whose ``image`` is the standard crop.
        cache_dir: keep the crops (89 kB each) in a temporary file in this folder, for a dataset beyond RAM.
    """

    def __init__(self, data: Sequence[dict[str, Any]], transform: Callable, cache_dir: str | None = None) -> None:
        super().__init__(data, transform)
        self.cache_dir = cache_dir
        self.labels = torch.tensor([record["label"] for record in data], dtype=torch.long)

    @cached_property
    def crops(self) -> torch.Tensor:
        """What the transform gives for every knee, usually ``[N, 1, 299, 299]`` uint8. Made on first use."""
        first = convert_to_numpy(self[0]["image"]) if len(self) else np.empty((1, CROP_SIZE, CROP_SIZE), np.uint8)
        shape = (len(self), *first.shape)
        crops = np.empty(shape, first.dtype) if self.cache_dir is None else self._on_disk(shape, first.dtype)
        crops[:1] = first
        others = in_order(self.__getitem__, range(1, len(self)))
        for index, knee in enumerate(tqdm(others, "Reading knees", len(self) - 1, False, unit="knee", disable=None), 1):
            crops[index] = convert_to_numpy(knee["image"])
        return torch.from_numpy(crops)

    @cached_property
    def _hashes(self) -> list[Digests]:
        return list(in_order(lambda record: digests_of(read_named(record["image"]).pixels), self.data))

    @property
    def digests(self) -> list[str]:
        """A short hash of each knee's image, which recognises it again whatever the transform makes of it."""
        return [it.positive for it in self._hashes]

    def among(self, digests: Collection[str]) -> list[Path]:
        """The files that have one of some digests."""
        knees = zip(self.data, self._hashes, strict=True)
        return [record["image"] for record, own in knees if own.positive in digests or own.negative in digests]

    def _on_disk(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        with tempfile.TemporaryFile(dir=self.cache_dir) as file:  # the mapping outlives the name
            return np.memmap(file, dtype, "w+", shape=shape)
