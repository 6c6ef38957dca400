"""Labelled knees: folders, tables, splits, batches and phantoms."""

from monai_siamgap.datasets.batches import Batches, ShuffledBatches
from monai_siamgap.datasets.cohort import Cohort
from monai_siamgap.datasets.crops import CropDataset

__all__ = ["Batches", "Cohort", "CropDataset", "ShuffledBatches"]
