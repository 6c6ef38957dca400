"""Batches of patch pairs, drawn and cut on the device that trains."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from ignite.distributed import get_rank, get_world_size
from monai.utils import convert_to_tensor

from monai_siamgap.datasets.crops import CropDataset
from monai_siamgap.errors import UserError
from monai_siamgap.transforms import CROP_SIZE


class Batches:
    """Every knee once, in order, as ``{"image": [B, 2, 128, 128], "label": [B], "knee": [B]}`` on ``device``.

    ``knee`` is the index in the dataset. Of N processes, each takes every Nth knee.

    Args:
        dataset: the knees. They all move to the device, unless the dataset keeps them on disk.
        batch_size: knees in a batch.
        device: where batches are made.
        transform: takes a record with one knee's crop to one with the network's input. None if the dataset does.
    """

    def __init__(
        self, dataset: CropDataset, batch_size: int, device: torch.device | str, transform: Callable | None
    ) -> None:
        self.dataset, self.batch_size, self.device = dataset, batch_size, torch.device(device)
        if 0 < len(dataset) < get_world_size():
            raise UserError(f"a split of {len(dataset)} knees is too small for {get_world_size()} processes")
        self.labels = dataset.labels.to(device)
        self.transform = transform

    @cached_property
    def crops(self) -> torch.Tensor:
        """The dataset's crops, where batches are drawn from."""
        return self.dataset.crops if self.dataset.cache_dir else self.dataset.crops.to(self.device)

    def __len__(self) -> int:
        return math.ceil(len(self.labels[get_rank() :: get_world_size()]) / self.batch_size)

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        for knees in self._epoch():
            crops = self.crops[knees.to(self.crops.device)].to(self.device)
            yield {"image": self.inputs(crops), "label": self.labels[knees], "knee": knees}

    def inputs(self, crops: torch.Tensor) -> torch.Tensor:
        """A batch of the dataset's crops to the network's input: knee by knee, as grading does it."""
        inputs = [self.transform({"image": crop})["image"] for crop in crops] if self.transform else list(crops)
        return torch.stack([convert_to_tensor(it, torch.float32, track_meta=False) for it in inputs])

    def _epoch(self) -> Sequence[torch.Tensor]:
        return torch.arange(len(self.labels), device=self.device)[get_rank() :: get_world_size()].split(self.batch_size)


class ShuffledBatches(Batches):
    """Augmented training batches. An epoch's batches follow from the seed and the epoch's number alone.

    All processes draw the same epoch, and deal its batches out between them.

    Args:
        dataset, batch_size, device: as for :class:`Batches`.
        augmentation: takes a batch of standard crops to the network's input.
        balanced: oversample. Each grade's knees come once, and are topped up to the commonest grade's number by
            drawing from them with replacement, anew in each epoch.
        seed: the run's seed.
    """

    def __init__(
        self,
        dataset: CropDataset,
        batch_size: int,
        device: torch.device | str,
        augmentation: Any,
        balanced: bool,
        seed: int,
    ) -> None:
        super().__init__(dataset, batch_size, device, None)
        self.augmentation = augmentation
        self.seed = seed
        self.generator = torch.Generator(self.device)
        self.counts = dataset.labels.bincount(minlength=1)
        self.quotas = self.counts.max() * (self.counts > 0) if balanced else self.counts
        self._by_grade = [torch.where(self.labels == label)[0] for label in range(len(self.counts))]
        self.set_epoch(1)

    def log_prior(self, num_classes: int) -> torch.Tensor:
        """What a network that learns from these batches must add to its logits, to speak for the dataset's own mix.

        It is 0 for a class without knees, which was not oversampled and must stay possible.
        """
        shift = (self.counts / self.counts.sum()).log() - (self.quotas / self.quotas.sum()).log()
        return F.pad(shift.where(self.counts > 0, 0), (0, num_classes - len(shift)))

    def set_epoch(self, epoch: int) -> None:
        """Seed sampling, augmentation and dropout for an epoch, so that a resumed run goes on as if never stopped."""
        seeds = np.random.SeedSequence([self.seed, epoch]).generate_state(1 + 2 * get_world_size()).tolist()
        sampling, augmentation, dropout = seeds[0], seeds[1 + 2 * get_rank()], seeds[2 + 2 * get_rank()]
        self.generator.manual_seed(sampling)
        self.augmentation.set_random_state(augmentation)
        torch.manual_seed(dropout)

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        crops = self.dataset.crops
        is_8_bit = crops.dtype == torch.uint8 or 0 <= crops.min() <= crops.max() < 256
        if crops.shape[1:] != (1, CROP_SIZE, CROP_SIZE) or not is_8_bit:
            raise UserError("for augmentation, train#preprocessing must give crops of [1, 299, 299] within 0 and 255")
        return super().__iter__()

    def inputs(self, crops: torch.Tensor) -> torch.Tensor:
        return convert_to_tensor(self.augmentation(crops), track_meta=False)

    def __len__(self) -> int:
        return math.ceil(int(self.quotas.sum()) / (self.batch_size * get_world_size()))

    def _epoch(self) -> Sequence[torch.Tensor]:
        drawn = list(self._by_grade)
        for knees, quota in zip(self._by_grade, self.quotas.tolist(), strict=True):
            if quota:
                shape = (quota - len(knees),)
                drawn.append(knees[torch.randint(len(knees), shape, generator=self.generator, device=self.device)])
        order = torch.cat(drawn)
        order = order[torch.randperm(len(order), generator=self.generator, device=self.device)]
        # Nearly equal batches: a last one of a few knees would upset batch norm.
        return order.tensor_split(len(self) * get_world_size())[get_rank() :: get_world_size()]
