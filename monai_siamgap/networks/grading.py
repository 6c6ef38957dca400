"""What every grading network has, whatever its layers."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import nn


class Calibration(nn.Module):
    """In evaluation mode, takes logits to the probabilities of a reader's grade, as logits. In training mode, nothing.

    Its values are buffers, so they travel with the weights into every export.

    Attributes:
        temperature: divides the logits.
        log_prior: is then added. It is the log of each grade's share of the training knees over its share of the
            batches, which undoes balanced sampling.
        slip: the odds that a reader gives a neighbouring grade, however clear the knee.
    """

    temperature: torch.Tensor
    log_prior: torch.Tensor
    slip: torch.Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("log_prior", torch.zeros(num_classes))
        self.register_buffer("slip", torch.zeros(()))
        self.register_load_state_dict_pre_hook(_without_slip)

    def forward(self, logits: torch.Tensor) -> torch.Tensor:
        return logits if self.training else with_slips(logits / self.temperature + self.log_prior, self.slip)


def with_slips(logits: torch.Tensor, slip: torch.Tensor) -> torch.Tensor:
    """Move a share of each class's probability to its neighbours. With a ``slip`` of 0, the logits stay."""
    classes = torch.arange(logits.shape[1], device=logits.device)
    steps = (classes[:, None] - classes).abs()
    odds = (steps == 0).to(logits.dtype) + slip * (steps == 1).to(logits.dtype)
    moves = (odds / odds.sum(1, keepdim=True)).clamp(min=1e-37).log()
    return (logits[:, :, None] + moves).logsumexp(1)


def _without_slip(_: nn.Module, state: dict[str, torch.Tensor], prefix: str, *__: object) -> None:
    """Weights of format 1 have none."""
    state.setdefault(f"{prefix}slip", torch.zeros(()))


class GradingNet(nn.Module):
    """Stages of convolutions, then dropout, a linear head and calibration. Subclasses give ``forward_features``.

    Args:
        stages: the convolutional stages, in order.
        strides: the stride of each of their maps, in input pixels.
        width: the number of features that the head reads.
        num_classes: the number of grades.
        dropout: the share of features dropped in training.
        resolution: the side in pixels at which the stages see a 128-px patch, or as much of a whole crop. Global
            pooling lets it change in training.
        whole_crop: whether the input is the crop ``[B, 1, 299, 299]`` and not the pair ``[B, 2, 128, 128]``.
    """

    def __init__(
        self,
        stages: list[nn.Module],
        strides: list[int],
        width: int,
        num_classes: int,
        dropout: float,
        resolution: int,
        whole_crop: bool = False,
    ) -> None:
        super().__init__()
        self.strides, self.resolution, self.whole_crop = strides, resolution, whole_crop
        self.rows = (0, 299 if whole_crop else 128)  # of the input, those that the stages see
        self.frozen_stages = 0
        self.stages = nn.ModuleList(stages)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(width, num_classes)
        nn.init.zeros_(self.head.bias)
        self.calibration = Calibration(num_classes)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def arguments(self) -> dict[str, object]:
        """What rebuilds this network so that its weights fit."""
        return {"num_classes": self.head.out_features, "resolution": self.resolution}

    def reset_classifier(self, kept: list[int | None], dropout: float) -> None:
        """Give the network a new, uncalibrated head.

        Args:
            kept: for each new class, the old class whose weights it starts from, if any.
            dropout: the new share of features dropped.
        """
        old, self.head = self.head, nn.Linear(self.head.in_features, len(kept))
        nn.init.zeros_(self.head.bias)
        with torch.no_grad():
            for new, index in enumerate(kept):
                if index is not None:
                    self.head.weight[new], self.head.bias[new] = old.weight[index], old.bias[index]
        self.dropout, self.calibration = nn.Dropout(dropout), Calibration(len(kept))

    def freeze(self, stages: int) -> None:
        """Keep the weights and the batch norm statistics of the first stages as they are."""
        self.frozen_stages = stages
        self.stages[:stages].requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.stages[: self.frozen_stages].eval()
        return self

    def forward_intermediates(self, images: torch.Tensor) -> list[torch.Tensor]:
        """A batch of knees to the maps of each stage. A pair's two patches follow each other in the batch."""
        maps, found = self._planes(images), []
        for stage in self.stages:
            output = stage(maps)
            if isinstance(output, torch.Tensor):
                maps = output
                found.append(maps)
            else:
                found.extend(output)
        return found

    def forward_features(self, images: torch.Tensor) -> torch.Tensor:
        """A batch of knees to ``[B, F]`` features."""
        raise NotImplementedError

    def forward_head(self, features: torch.Tensor) -> torch.Tensor:
        """``[B, F]`` features to logits, which are calibrated in evaluation mode."""
        return self.calibration(self.head(self.dropout(features)).float())

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.forward_head(self.forward_features(images))

    def _planes(self, images: torch.Tensor) -> torch.Tensor:
        """``[B, C, H, W]`` as one batch of ``B * C`` planes, at the network's resolution and in ``channels_last``."""
        planes = images.reshape(-1, 1, images.shape[2], images.shape[3])
        if self.resolution != 128:
            side = images.shape[2] * self.resolution // 128
            # Averaging first keeps aliasing down, in operators that ONNX has.
            planes = F.avg_pool2d(planes, max(128 // self.resolution, 1))
            planes = F.interpolate(planes, size=[side, side], mode="bilinear")
        return planes.contiguous(memory_format=torch.channels_last)
