"""What the augmentations share. They change whole batches, on the device that holds them."""

import torch
import torch.nn.functional as F
from monai.transforms import Randomizable, Transform


class Draws:
    """Random values for one batch ``[B, ...]``, the same ones for the same seed."""

    def __init__(self, seed: int, batch: torch.Tensor) -> None:
        self._generator = torch.Generator(batch.device).manual_seed(seed)
        self._knees = len(batch)

    def uniform(self, limit: float) -> torch.Tensor:
        """One value a knee within ± ``limit``, as ``[B, 1, 1, 1]``."""
        values = torch.rand(self._knees, 1, 1, 1, generator=self._generator, device=self._generator.device)
        return (2 * values - 1) * limit

    def some(self, share: float) -> torch.Tensor:
        """True for about this share of the knees."""
        return self.uniform(0.5) < share - 0.5

    def normal(self, *shape: int) -> torch.Tensor:
        """``[B, *shape]`` of unit variance."""
        return torch.randn(self._knees, *shape, generator=self._generator, device=self._generator.device)

    def field(self, planes: int, cells: int, side: int) -> torch.Tensor:
        """Smooth noise ``[B, planes, side, side]`` of about unit variance, with ``cells`` bumps a side."""
        return F.interpolate(self.normal(planes, cells, cells), side, mode="bicubic", align_corners=True)


class RandBatchTransform(Randomizable, Transform):
    """Changes each knee of a batch of standard crops ``[B, 1, 299, 299]``, within 0 and 255, in its own way.

    :meth:`randomize` draws one seed, from which the values are made on the batch's device.
    """

    _seed = 0

    def randomize(self, data: object = None) -> None:
        self._seed = int(self.R.randint(2**31))

    def __call__(self, data: torch.Tensor, randomize: bool = True) -> torch.Tensor:
        """Without ``randomize``, make the last changes again."""
        if randomize:
            self.randomize()
        return self.apply(data.float(), Draws(self._seed, data))

    def apply(self, crops: torch.Tensor, draws: Draws) -> torch.Tensor:
        """Change float crops."""
        raise NotImplementedError
