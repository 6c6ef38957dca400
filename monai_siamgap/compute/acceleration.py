"""Running a trained network's convolutions in ONNX Runtime, in float32, where that is quicker than PyTorch."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import onnxruntime
import torch
from torch import nn

from monai_siamgap.compute.onnx_graph import UntranslatableError, to_onnx
from monai_siamgap.compute.parallel import in_order


class Accelerated(nn.Module):
    """Stands in for ``layers``, which are in evaluation mode and take ``[N, C, H, W]``. Threads may share it.

    PyTorch runs the layers on a GPU, in mixed precision, where gradients must pass, and if they are untranslatable.

    Args:
        layers: give one tensor.
        together: how many images go through at once, on one core. The maps of two patches stay in its cache.
        any_size: one graph serves images of every size, which rules out Winograd's convolution.
    """

    def __init__(self, layers: nn.Module, together: int = 2, any_size: bool = False) -> None:
        super().__init__()
        self.layers, self._together, self._sessions = layers, together, _Sessions(any_size)

    def forward(self, images: torch.Tensor) -> Any:
        if not images.is_cpu:
            return self.layers(images)
        parts, is_plain = images.split(self._together), not (images.requires_grad or torch.is_autocast_enabled("cpu"))
        if not is_plain or not all(self._sessions.of(self.layers, part) for part in parts):
            with self._sessions.own_copy(self.layers) as layers:
                return layers(images)
        return torch.cat(list(in_order(self._run, parts))) if len(parts) > 1 else self._run(images)

    def _run(self, images: torch.Tensor) -> torch.Tensor:
        (maps,) = self._sessions.of(self.layers, images).run(None, {"input": images.contiguous().numpy()})
        return torch.from_numpy(maps)


class _Sessions:
    """One for each shape of input, made on first use. Copies of a network share them."""

    def __init__(self, any_size: bool) -> None:
        self._made: dict[torch.Size | None, Any] = {}
        self._any_size = any_size
        self._idle: list[nn.Module] = []
        self._making = threading.Lock()

    def __deepcopy__(self, _: Any) -> Self:
        return self

    @contextmanager
    def own_copy(self, layers: nn.Module) -> Iterator[nn.Module]:
        """Layers that no other thread is running, since another library's may hold state or hooks."""
        with self._making:
            own = self._idle.pop() if self._idle else copy.deepcopy(layers).requires_grad_(False)
        yield own
        self._idle.append(own)

    def of(self, layers: nn.Module, images: torch.Tensor) -> Any:
        shape = None if self._any_size else images.shape
        with self._making:
            if shape not in self._made:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads, options.enable_mem_pattern = 1, not self._any_size
                try:
                    graph = to_onnx(layers, images, self._any_size)
                    self._made[shape] = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
                except UntranslatableError:
                    self._made[shape] = None
        return self._made[shape]
