"""The last layer of a grader, which makes its softmax mean what it says."""

import torch
from torch import nn


class Calibration(nn.Module):
    """``logits / temperature + log_prior`` in evaluation mode; nothing in training mode.

    Both values are buffers, so they travel with the weights into every export. ``log_prior`` is the log of each
    grade's share of the training knees over its share of the batches, which undoes balanced sampling.
    """

    temperature: torch.Tensor
    log_prior: torch.Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("log_prior", torch.zeros(num_classes))

    def forward(self, logits: torch.Tensor) -> torch.Tensor:
        return logits if self.training else logits / self.temperature + self.log_prior
