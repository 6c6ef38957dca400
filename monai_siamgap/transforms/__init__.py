"""Transforms: a knee crop to its patch pair."""

from monai_siamgap.records.boxes import CROP_SIZE
from monai_siamgap.transforms.augmentation import RandPatchPairs
from monai_siamgap.transforms.crop import LoadCropd, StandardizeCrop, StandardizeCropd
from monai_siamgap.transforms.patches import CutPatchPair, CutPatchPaird
from monai_siamgap.transforms.variations import RandReprocess, RandWarp, RandWindowAndBorder

__all__ = [
    "CROP_SIZE",
    "CutPatchPair",
    "CutPatchPaird",
    "LoadCropd",
    "RandPatchPairs",
    "RandReprocess",
    "RandWarp",
    "RandWindowAndBorder",
    "StandardizeCrop",
    "StandardizeCropd",
]
