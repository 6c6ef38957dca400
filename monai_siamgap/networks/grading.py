"""What every grading network has, whatever its layers."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import nn

from monai_siamgap.networks.backbones import Backbone


class Calibration(nn.Module):
    """In evaluation mode, takes logits to the probabilities of a reader's grade, as logits. In training mode, nothing.

    Its values are buffers, so they travel with the weights into every export.

    Attributes:
        temperature: divides the logits.
        log_prior: is then added. It is the log of each grade's share of the training knees over its share of the
            batches, which undoes balanced sampling.
        slip: the odds that a reader gives a neighbouring grade, however clear the knee.
        site: the map to a site's readers, as :func:`to_site` takes it; the identity until ``siamgap calibrate``.
    """

    temperature: torch.Tensor
    log_prior: torch.Tensor
    slip: torch.Tensor
    site: torch.Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("log_prior", torch.zeros(num_classes))
        self.register_buffer("slip", torch.zeros(()))
        self.register_buffer("site", _no_site(num_classes))
        self.register_load_state_dict_pre_hook(_with_defaults)

    def forward(self, logits: torch.Tensor) -> torch.Tensor:
        if self.training:
            return logits
        logits = with_slips(logits / self.temperature + self.log_prior, self.slip)
        is_mapped = (self.site[0] - 1).abs().sum() + self.site[1].abs().sum() > 0
        return torch.where(is_mapped, to_site(logits, self.site), logits)  # no branch, so that every export has both


def with_slips(logits: torch.Tensor, slip: torch.Tensor) -> torch.Tensor:
    """Move a share of each class's probability to its neighbours. With a ``slip`` of 0, the logits stay."""
    classes = torch.arange(logits.shape[1], device=logits.device)
    steps = (classes[:, None] - classes).abs()
    odds = (steps == 0).to(logits.dtype) + slip * (steps == 1).to(logits.dtype)
    moves = (odds / odds.sum(1, keepdim=True)).clamp(min=1e-37).log()
    return (logits[:, :, None] + moves).logsumexp(1)


def to_site(logits: torch.Tensor, site: torch.Tensor) -> torch.Tensor:
    """Move logits ``[B, C]`` to another scale of the same grades, as log-probabilities.

    The log-odds of "above this grade" are told by their mean, which is the knee's severity, and by the logarithms of
    the gaps between them, which are the widths of the middle grades. ``site`` is ``[2, C - 1]``: a slope and an offset
    for each of these. So the grades keep their order, and two maps in a row are again one map.
    """
    classes = torch.arange(logits.shape[1], device=logits.device)
    above = (classes > classes[:-1, None]).to(logits.dtype)
    odds = (logits[:, None] - 1e4 * (1 - above)).logsumexp(2) - (logits[:, None] - 1e4 * above).logsumexp(2)
    widths = (odds[:, :-1] - odds[:, 1:]).clamp(min=1e-4).log()
    moved = torch.cat([odds.mean(1, keepdim=True), widths], 1) * site[0] + site[1]
    gaps, zero = moved[:, 1:].exp(), torch.zeros_like(moved[:, :1])
    depths = torch.cat([zero, gaps], 1).cumsum(1)
    odds = moved[:, :1] + depths.mean(1, keepdim=True) - depths
    # The difference of two sigmoids, as a product that keeps its precision in both tails
    between = (1 - (-gaps).exp()).clamp(min=1e-7).log()
    return (
        torch.cat([zero, between, zero], 1)
        - torch.cat([zero, F.softplus(-odds)], 1)
        - torch.cat([F.softplus(odds), zero], 1)
    )


def _with_defaults(module: Calibration, state: dict[str, torch.Tensor], prefix: str, *_: object) -> None:
    """Weights need no slip and no site; the shipped ones have no site."""
    state.setdefault(f"{prefix}slip", torch.zeros(()))
    state.setdefault(f"{prefix}site", _no_site(len(module.log_prior)))


def _no_site(num_classes: int) -> torch.Tensor:
    return torch.stack([torch.ones(num_classes - 1), torch.zeros(num_classes - 1)])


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
        self._frozen: list[str] = []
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
        self.frozen_stages, first = stages, self.stages[0]
        if isinstance(first, Backbone) and stages:
            self._frozen = [f"stages.0.{name}" for name in first.layers_before[stages - 1]]
        else:
            self._frozen = [f"stages.{name}" for name, _ in self.stages[:stages].named_modules() if name]
        for layer in map(self.get_submodule, self._frozen):
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self._frozen:
            self.get_submodule(name).training = False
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
