"""Losses that know that grades are ordered."""

import torch
import torch.nn.functional as F
from torch import nn


class OrdinalLoss(nn.Module):
    """Cross-entropy with a class ``[B]`` or with probabilities ``[B, C]``, plus two terms for the grades' order.

    Args:
        pull: the weight of the variance of the logits' second differences along the grades. It is zero if one score
            of severity explains them all.
        ranked: the weight of the ranked probability score: the squared error of each "at most this grade".
    """

    def __init__(self, pull: float = 0.0, ranked: float = 0.0) -> None:
        super().__init__()
        self.pull, self.ranked = pull, ranked

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        shares = target if target.ndim == 2 else target[:, None] == torch.arange(logits.shape[1], device=logits.device)
        bends = logits.diff(2)
        spread = (bends - bends.mean(0)).square().sum(1).mean()
        score = (logits.softmax(1) - shares.float()).cumsum(1).square().sum(1).mean()
        return F.cross_entropy(logits, target) + self.pull * spread + self.ranked * score
