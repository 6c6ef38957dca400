"""Where in a knee the evidence for its grade lies."""

import copy
from collections import deque
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from monai.visualize import GradCAM
from torch import nn

from monai_siamgap.networks import GradingNet
from monai_siamgap.records.boxes import CROP_SIZE, PATCH_SIZE
from monai_siamgap.transforms.patches import paste


class Explanation(NamedTuple):
    """Of a batch of knees: the logits ``[B, C]``, the features ``[B, F]``, and any maps ``[B, 1, 299, 299]``."""

    logits: torch.Tensor
    features: torch.Tensor
    maps: torch.Tensor | None


class _LogOdds(nn.Module):
    """A frozen copy of a grader that returns ``[B, 1]``: the log-odds of one class for each knee.

    MONAI's ``GradCAM`` differentiates one column for the whole batch, and never removes its hooks; hence one column,
    and a copy. Gradients start at ``tap``, so the backward pass leaves out most of the trunk.
    """

    def __init__(self, network: GradingNet) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        self.tap = nn.Identity()
        # The deepest stage that still resolves a joint margin.
        stage = max((index for index, stride in enumerate(network.strides) if stride <= 16), default=0)
        self.network.stages[min(stage, len(network.stages) - 1)].register_forward_hook(self._through_tap)
        self.eval()

    def _through_tap(self, _: nn.Module, __: Any, maps: Any) -> Any:
        if isinstance(maps, torch.Tensor):
            return self.tap(maps.requires_grad_())
        last = len(self.network.strides) - 1  # of a backbone's maps, only the last feeds no further stage
        return [*maps[:last], self.tap(maps[last].requires_grad_())]

    def forward(self, pairs: torch.Tensor, label: int | None) -> torch.Tensor:
        features = self.network.forward_features(pairs)
        logits = self.network.forward_head(features)
        self.logits, self.features = logits.detach(), features.detach()
        labels = logits.argmax(1) if label is None else logits.new_full(logits.shape[:1], label, dtype=torch.long)
        chosen = F.one_hot(labels, logits.shape[1]).bool()
        return (logits[chosen] - logits.masked_fill(chosen, -torch.inf).logsumexp(1))[:, None]


class KneeGradCAM:
    """Grad-CAM of a :class:`GradingNet`, which is left untouched. Threads may share one."""

    def __init__(self, network: GradingNet) -> None:
        self._network = network
        self._idle: deque[tuple[_LogOdds, GradCAM]] = deque()  # hooks hold state, so each call needs a pair to itself

    def __call__(self, pairs: torch.Tensor, label: int | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """Explain a batch of knees.

        Args:
            pairs: the network's input.
            label: the class whose log-odds to explain. By default, each knee's likeliest.

        Returns:
            On the CPU, the logits ``[B, C]``, and maps ``[B, 1, 299, 299]`` that lie over the standard crops. A
            knee's two patches share one scale, from 0 to 1.
        """
        logits, _, maps = self.explain(pairs, label)
        assert maps is not None
        return logits.cpu(), maps

    def explain(self, pairs: torch.Tensor, label: int | None = None) -> Explanation:
        """The same with the features. An input that is neither a patch pair nor a whole crop gets no maps."""
        network = self._network
        try:
            scorer, cam = self._idle.pop()
        except IndexError:
            cam = GradCAM(scorer := _LogOdds(network), target_layers="tap")
        with torch.enable_grad():
            maps = cam.compute_map(pairs.to(network.head.weight.device), class_idx=0, label=label).detach()
        logits, features = scorer.logits, scorer.features
        self._idle.append((scorer, cam))
        if pairs.shape[1:] != ((1, CROP_SIZE, CROP_SIZE) if network.whole_crop else (2, PATCH_SIZE, PATCH_SIZE)):
            return Explanation(logits, features, None)
        top, bottom = network.rows
        maps = F.interpolate(maps, size=(bottom - top, pairs.shape[3]), mode="bilinear")
        maps = F.pad(maps, (0, 0, top, pairs.shape[2] - bottom)).reshape(pairs.shape)
        maps = maps / maps.amax((1, 2, 3), keepdim=True).clamp(min=1e-12)
        maps = maps if network.whole_crop else paste(maps)
        return Explanation(logits, features, maps.float().cpu())
