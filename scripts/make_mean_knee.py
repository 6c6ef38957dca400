"""Remake the average knee that tells a crop from its negative: python scripts/make_mean_knee.py DATASET"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from monai_siamgap.datasets import Cohort
from monai_siamgap.radiographs import read_radiograph
from monai_siamgap.radiographs.pixels import MEAN_KNEE_FILE, sketch


def main(dataset: Path) -> None:
    """Average the training crops. The few negatives among them only make the average a little fainter."""
    crops = (torch.from_numpy(read_radiograph(knee["image"]).pixels) for knee in Cohort(dataset).records("train"))
    mean = torch.cat([F.normalize(sketch(crop[None, None]).flatten(1)) for crop in crops]).mean(0).view(32, 32)
    np.save(MEAN_KNEE_FILE, ((mean + mean.flip(1)) / 2).numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
