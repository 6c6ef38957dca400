"""The teacher of the shipped network."""

import torch
import torch.nn.functional as F
from torch import nn

from monai_siamgap.networks.grading import GradingNet
from monai_siamgap.networks.trunks import efficientnet
from monai_siamgap.transforms.pixels import normalize


class WholeJointNet(GradingNet):
    """All of EfficientNetV2-S, on the whole width of the joint. It takes crops ``[B, 1, 299, 299]``.

    Args:
        num_classes, dropout, pretrained: as for :class:`SiameseGAPNet`.
        resolution: at 128 it sees rows 60 to 268 at 256 × 352 px, and at any other in proportion.
    """

    def __init__(
        self, num_classes: int = 5, dropout: float = 0.0, pretrained: str | bool | None = None, resolution: int = 128
    ) -> None:
        stages = efficientnet(pretrained, whole=True)
        super().__init__(stages, [4, 8, 16, 16, 32], 1280, num_classes, dropout, resolution, whole_crop=True)
        self.rows = (60, 268)
        nn.init.normal_(self.head.weight, std=0.002)

    def forward_features(self, images: torch.Tensor) -> torch.Tensor:
        return self.forward_intermediates(images)[-1].mean((2, 3))

    def _planes(self, images: torch.Tensor) -> torch.Tensor:
        joint = normalize(images[:, :, self.rows[0] : self.rows[1]])
        view = F.interpolate(joint, size=[2 * self.resolution, 11 * self.resolution // 4], mode="bicubic")
        return view.contiguous(memory_format=torch.channels_last)
