"""Training and evaluation: the parts that ``train.yaml`` and its overlays wire to MONAI's engines."""

from monai_siamgap.training.decollation import needs_decollation
from monai_siamgap.training.distillation import DistillationLoss, WithPatchFeatures, pairs_and_knees
from monai_siamgap.training.distributed import DataParallel, join, local_device
from monai_siamgap.training.evaluation import evaluate
from monai_siamgap.training.losses import OrdinalLoss
from monai_siamgap.training.optimization import decay_groups, warm_up_and_decay
from monai_siamgap.training.run import Run
from monai_siamgap.training.starting import starting_network

__all__ = [
    "DataParallel",
    "DistillationLoss",
    "OrdinalLoss",
    "Run",
    "WithPatchFeatures",
    "decay_groups",
    "evaluate",
    "join",
    "local_device",
    "needs_decollation",
    "pairs_and_knees",
    "starting_network",
    "warm_up_and_decay",
]
