"""Where in a knee the evidence for its grade lies."""

import copy

import torch
import torch.nn.functional as F
from monai.visualize import GradCAM
from torch import nn

from monai_siamgap.networks import GradingNet
from monai_siamgap.transforms.patches import paste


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
        self.stage = max(index for index, stride in enumerate(network.strides) if stride <= 16)
        self.network.stages[self.stage].register_forward_hook(lambda _, __, maps: self.tap(maps.requires_grad_()))
        self.eval()

    def forward(self, pairs: torch.Tensor, label: int | None) -> torch.Tensor:
        logits = self.network(pairs)
        self.logits = logits.detach()
        labels = logits.argmax(1) if label is None else logits.new_full(logits.shape[:1], label, dtype=torch.long)
        chosen = F.one_hot(labels, logits.shape[1]).bool()
        return (logits[chosen] - logits.masked_fill(chosen, -torch.inf).logsumexp(1))[:, None]


class KneeGradCAM:
    """Grad-CAM of a :class:`GradingNet`, which is left untouched."""

    def __init__(self, network: GradingNet) -> None:
        self._scorer = _LogOdds(network)
        self._device = next(network.parameters()).device
        self._cam = GradCAM(self._scorer, target_layers="tap")

    def __call__(self, pairs: torch.Tensor, label: int | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """Explain a batch of knees.

        Args:
            pairs: the network's input.
            label: the class whose log-odds to explain. By default, each knee's likeliest.

        Returns:
            On the CPU, the logits ``[B, C]``, and maps ``[B, 1, 299, 299]`` that lie over the standard crops. A
            knee's two patches share one scale, from 0 to 1.
        """
        with torch.enable_grad():
            maps = self._cam.compute_map(pairs.to(self._device), class_idx=0, label=label).detach()
        maps = F.interpolate(maps, size=pairs.shape[2:], mode="bilinear").reshape(pairs.shape)
        maps = maps / maps.amax((1, 2, 3), keepdim=True).clamp(min=1e-12)
        return self._scorer.logits.cpu(), (maps if self._scorer.network.whole_crop else paste(maps)).cpu()
