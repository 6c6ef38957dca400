"""Running a trained network's convolutions in ONNX Runtime, in float32, where that is quicker than PyTorch."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import onnxruntime
import torch
from torch import nn

from monai_siamgap.compute.graphs import AXES, export, is_exportable, stored_path
from monai_siamgap.compute.parallel import in_order
from monai_siamgap.compute.winograd_layers import with_winograd


class Accelerated(nn.Module):
    """Stands in for ``layers``, which are in evaluation mode and take ``[N, C, H, W]``. Threads may share it.

    PyTorch runs the layers on a GPU, in mixed precision, where gradients must pass, and if they cannot be exported.

    Args:
        layers: their weights must not change any more.
        together: how many images go through at once, on one core. The maps of two patches stay in its cache.
        any_size: one session serves images of every size, which is slower than one for each size.
    """

    def __init__(self, layers: nn.Module, together: int = 2, any_size: bool = False) -> None:
        super().__init__()
        self.layers, self._together, self._shared = layers, together, _Shared(any_size)

    def forward(self, images: torch.Tensor) -> Any:
        if not images.is_cpu:
            return self.layers(images)
        parts, is_plain = images.split(self._together), not (images.requires_grad or torch.is_autocast_enabled("cpu"))
        if not is_plain or not all(self._shared.session(self.layers, part.shape) for part in parts):
            with self._shared.own_copy(self.layers) as layers:
                return layers(images)
        return torch.cat(list(in_order(self._run, parts))) if len(parts) > 1 else self._run(images)

    def _run(self, images: torch.Tensor) -> torch.Tensor:
        return self._shared.session(self.layers, images.shape)(images)


class _Session:
    """A graph with the weights of some layers, for inputs of one ``shape`` or of any."""

    def __init__(self, graph: bytes, layers: nn.Module, shape: torch.Size | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_mem_pattern = 1, bool(shape)
        options.log_severity_level = 4  # a graph that does not fit is no news to the user
        if shape:
            for axis, name in AXES.items():
                options.add_free_dimension_override_by_name(name, shape[axis])
        state = {name: value for name, value in layers.state_dict().items() if value.is_floating_point()}
        self._weights = [onnxruntime.OrtValue.ortvalue_from_numpy(it.contiguous().numpy()) for it in state.values()]
        options.add_external_initializers(list(state), self._weights)
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        (maps,) = self._session.run(None, {"input": images.contiguous().numpy()})
        return torch.from_numpy(maps)


@torch.no_grad()
def _checked_session(layers: nn.Module, shape: torch.Size, any_size: bool) -> _Session | None:
    """From the stored graph or else from a new export, provided that it computes what PyTorch does."""
    if not is_exportable(layers):
        return None
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))  # a real input may be blank
    layers, expected = with_winograd(layers, noise, any_size)
    if not isinstance(expected, torch.Tensor):
        return None
    for graph in (stored_path(layers).read_bytes, lambda: export(layers, noise)):
        with suppress(Exception):  # the errors of the exporter and of ONNX Runtime have no other base
            session = _Session(graph(), layers, None if any_size else shape)
            found = session(noise)
            if found.shape == expected.shape and (found - expected).abs().max() <= 1e-4 * expected.abs().max():
                return session
    return None


class _Shared:
    """What all copies of a network share: a session for each shape of input, made on first use, and spare layers."""

    def __init__(self, any_size: bool) -> None:
        self._any_size = any_size
        self._sessions: dict[torch.Size | None, _Session | None] = {}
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

    def session(self, layers: nn.Module, shape: torch.Size) -> Any:
        key = None if self._any_size else shape
        with self._making:
            if key not in self._sessions:
                self._sessions[key] = _checked_session(layers, shape, self._any_size)
        return self._sessions[key]
