"""Labelled knees: folders, tables, splits, batches and phantoms."""

from monai_siamgap.datasets.batches import Batches, ShuffledBatches
from monai_siamgap.datasets.crops import CropDataset
from monai_siamgap.datasets.labelled import LabelledDataset

__all__ = ["Batches", "CropDataset", "LabelledDataset", "ShuffledBatches"]
