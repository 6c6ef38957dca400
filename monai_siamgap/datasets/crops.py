"""Knee crops, decoded once and kept as one 8-bit tensor."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from tqdm import tqdm

from monai_siamgap.transforms import CROP_SIZE


class CropDataset(Dataset):
    """Labelled knees whose standard crops stand in one tensor, so that a batch is one indexing operation.

    Args:
        data: records with ``image`` and ``label``, as :meth:`Cohort.records` gives them.
        transform: takes a record to one whose ``image`` is the standard crop.
        cache_dir: keep the crops (89 kB each) in a temporary file in this folder, for a dataset beyond RAM.
    """

    def __init__(self, data: Sequence[dict[str, Any]], transform: Callable, cache_dir: str | None = None) -> None:
        super().__init__(data, transform)
        self.cache_dir = cache_dir
        self.labels = torch.tensor([record["label"] for record in data], dtype=torch.long)

    @cached_property
    def crops(self) -> torch.Tensor:
        """``[N, 1, 299, 299]`` uint8, decoded on first use."""
        shape = (len(self), 1, CROP_SIZE, CROP_SIZE)
        crops = torch.empty(shape, dtype=torch.uint8) if self.cache_dir is None else self._on_disk(shape)
        for index in tqdm(range(len(self)), "Reading knees", unit="knee", leave=False, disable=None):
            crops[index] = self[index]["image"]
        return crops

    @cached_property
    def digests(self) -> list[str]:
        """A short hash of each crop, which recognises it again and tells nothing about it."""
        return [hashlib.sha256(crop.numpy().data).hexdigest()[:12] for crop in self.crops]

    def _on_disk(self, shape: tuple[int, ...]) -> torch.Tensor:
        with tempfile.TemporaryFile(dir=self.cache_dir) as file:  # the mapping outlives the name
            return torch.from_numpy(np.memmap(file, np.uint8, "w+", shape=shape))
