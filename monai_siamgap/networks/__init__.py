"""Networks: patch pairs to logits."""

from monai_siamgap.networks.calibration import Calibration
from monai_siamgap.networks.siamese_gap import SiameseGAPNet

__all__ = ["Calibration", "SiameseGAPNet"]
