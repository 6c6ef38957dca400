"""Networks: a knee's patch pair, or its whole crop, to logits."""

from monai_siamgap.networks.baselines import BaselineNet
from monai_siamgap.networks.grading import GradingNet
from monai_siamgap.networks.siamese_gap import SiameseGAPNet
from monai_siamgap.networks.whole_joint import WholeJointNet

__all__ = ["BaselineNet", "GradingNet", "SiameseGAPNet", "WholeJointNet"]
