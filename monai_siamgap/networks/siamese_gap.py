"""The Siamese-GAP network of Wang, Jennane and Chetouani (arXiv:2503.13555)."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import nn

from monai_siamgap.errors import UserError
from monai_siamgap.networks.grading import GradingNet
from monai_siamgap.networks.trunks import make_trunk


class Fusion(nn.Module):
    """The features of a knee's two patches ``[B, 2, F]`` to the knee's, by ``"sum"`` or ``"concat"``."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features.sum(1) if self.kind == "sum" else features.flatten(1)


class SiameseGAPNet(GradingNet):
    """One trunk reads both patches of a knee, and features pooled from each of its stages decide the grade.

    Takes ``[B, 2, 128, 128]`` patch pairs to ``[B, num_classes]`` logits. The defaults are the paper's.

    Args:
        num_classes: the number of grades.
        levels: the stages to pool, from 1 (finest) to 4.
        pooling: global ``"avg"`` (GAP), ``"max"`` (GMP) or ``"both"``.
        fusion: ``"sum"`` the branches, so that a mirrored knee gives the same logits, or ``"concat"`` them.
        trunk: ``"paper"``, ``"efficientnetv2_s"``, a ResNet from ``"resnet18"`` to ``"resnet152"``, the name of
            another network of MONAI's or timm's, or any 2-D network.
        pretrained: true for a named trunk's usual ImageNet weights; or a Hugging Face model, or a folder, whose
            ``model.safetensors`` holds others.
        dropout: the share of pooled features dropped in training.
        resolution: the side in pixels at which the trunk sees a patch. Global pooling lets it change in training.
        init_gain: scales the Kaiming initialisation of the paper's trunk. Behind batch norm, smaller weights
            compute the same and learn faster.

    Raises:
        UserError: if an argument is not among its choices.
    """

    def __init__(
        self,
        num_classes: int = 2,
        levels: Sequence[int] = (1, 2, 3, 4),
        pooling: str = "avg",
        fusion: str = "sum",
        trunk: str | nn.Module = "paper",
        pretrained: str | bool | None = None,
        dropout: float = 0.2,
        resolution: int = 128,
        init_gain: float = 1.0,
    ) -> None:
        if not levels or not set(levels) <= {1, 2, 3, 4}:
            raise UserError(f"levels must be some of 1, 2, 3 and 4, not {levels}")
        if pooling not in ("avg", "max", "both"):
            raise UserError(f"pooling must be avg, max or both, not {pooling!r}")
        if fusion not in ("sum", "concat"):
            raise UserError(f"fusion must be sum or concat, not {fusion!r}")
        levels = sorted(set(levels))
        stages, channels, strides = make_trunk(trunk, pretrained, init_gain, resolution)
        if levels[-1] > len(channels):
            raise UserError(f"this trunk has {len(channels)} stages, so levels cannot be {levels}")
        patch_width = sum(channels[level - 1] for level in levels) * (1 + (pooling == "both"))
        width = patch_width * (1 + (fusion == "concat"))
        super().__init__(stages[: levels[-1]], strides[: levels[-1]], width, num_classes, dropout, resolution)
        self.levels, self.pooling, self.fusion, self.trunk = (
            levels,
            pooling,
            fusion,
            trunk if isinstance(trunk, str) else None,
        )
        self.patch_width, self.fuse = patch_width, Fusion(fusion)

    def arguments(self) -> dict[str, object]:
        return super().arguments() | {name: getattr(self, name) for name in ("levels", "pooling", "fusion", "trunk")}

    def forward_features(self, images: torch.Tensor) -> torch.Tensor:
        """``[B, 2, H, W]`` pairs to ``[B, F]`` features. Both patches go through the trunk in one batch."""
        pooled = []
        for index, maps in enumerate(self.forward_intermediates(images)):
            if index + 1 in self.levels:
                if self.pooling != "max":
                    pooled.append(F.adaptive_avg_pool2d(maps, 1).flatten(1))
                if self.pooling != "avg":
                    pooled.append(maps.amax((2, 3)))
        features = torch.cat(pooled, 1).float()
        return self.fuse(features.reshape(-1, 2, features.shape[1]))
