"""A stack of convolutions as an ONNX graph that is laid out for speed on a CPU.

``torch.onnx.export`` takes seconds, which every command would pay, and ONNX Runtime has no Winograd convolution.
This costs one forward pass, and knows only the steps of this package's own networks.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from monai_siamgap.compute.winograd import INPUT, KERNEL, OUTPUT, is_allowed

_MIN_PRODUCTS, _MIN_TILES = 64 * 128, 32  # below either, Winograd's transforms cost more than they save
_UNARY = {F.relu: "Relu", torch.sigmoid: "Sigmoid"}
_BINARY = {Tensor.add: "Add", Tensor.add_: "Add", Tensor.mul: "Mul"}


class UntranslatableError(Exception):
    """The network has a step that is not known here."""


class _Maps(NamedTuple):
    """A value of the graph: ``[N, C, H, W]`` or, if ``rows`` ``[N, H, W]`` says where each pixel is, ``[rows, C]``."""

    name: str
    shape: torch.Size
    rows: np.ndarray | None = None


@torch.no_grad()
def to_onnx(network: nn.Module, example: Tensor, any_size: bool = False) -> bytes:
    """The graph that takes an ``input`` of the example's shape, or of ``any_size``, to the network's one output.

    Raises:
        UntranslatableError: for another library's network, as a rule.
    """
    with _Graph(example := example.clone(), any_size) as graph:
        result = network(example)
    if not isinstance(result, Tensor):
        raise UntranslatableError
    start = helper.make_tensor_value_info(
        "input", TensorProto.FLOAT, [None, example.shape[1], None, None] if any_size else example.shape
    )
    end = helper.make_tensor_value_info(graph.output(result), TensorProto.FLOAT, None)
    whole = helper.make_graph(graph.nodes, "network", [start], [end], graph.constants)
    return helper.make_model_gen_version(whole, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


class _Graph(TorchFunctionMode):
    """Writes down each step that this thread takes from the ``start``. ``torch.fx`` would disturb other threads."""

    def __init__(self, start: Tensor, any_size: bool) -> None:
        super().__init__()
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._may_tile = is_allowed() and not any_size
        self._known = {start: _Maps("input", start.shape)}  # a tensor's hash is its identity

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result = func(*args, **kwargs or {})
        if not isinstance(result, torch.Size | int):
            name, rows = self._step(func, self._maps(args), kwargs or {})
            self._known[result] = _Maps(name, result.shape, rows)
        return result

    def output(self, tensor: Tensor) -> str:
        """The name of a step's result as ``[N, C, H, W]``."""
        return self._planar(self._known[tensor])

    def _maps(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._maps(it) for it in value]
        return self._known.get(value, value) if isinstance(value, Tensor) else value

    def _step(self, func: Callable, args: list, kwargs: dict) -> tuple[str, np.ndarray | None]:
        match func, args, kwargs:
            case _, [_Maps() as maps], _ if func in _UNARY:
                return self._node(_UNARY[func], maps.name), maps.rows
            case F.dropout, [_Maps() as maps], {"training": False}:
                return maps.name, maps.rows
            case F.silu, [_Maps() as maps], _:
                return self._node("Mul", maps.name, self._node("Sigmoid", maps.name)), maps.rows
            case _, [_Maps() as one, _Maps() as other], _ if func in _BINARY and not kwargs:
                if one.shape == other.shape and (rows := one.rows if other.rows is None else other.rows) is not None:
                    return self._node(_BINARY[func], self._in_rows(one, rows), self._in_rows(other, rows)), rows
                return self._node(_BINARY[func], self._planar(one), self._planar(other)), None
            case F.conv2d, [_Maps() as maps, Tensor() as weight, bias, stride, [_, _] as padding, [1, 1], groups], _:
                return self._convolution(maps, weight, bias, stride, padding, groups)
            case F.conv_transpose2d, [_Maps() as maps, Tensor() as weight, bias, stride, padding, extra, 1, [1, 1]], _:
                geometry = {"strides": stride, "pads": 2 * padding, "output_padding": extra}
                return self._node("ConvTranspose", self._planar(maps), weight, bias, **geometry), None
            case F.batch_norm, [_Maps() as maps, mean, variance], {"weight": Tensor(), "training": False}:
                values = kwargs["weight"], kwargs["bias"], mean, variance
                return self._node("BatchNormalization", self._planar(maps), *values, epsilon=kwargs["eps"]), None
            case F.max_pool2d, [_Maps() as maps, 3], {"stride": 2, "padding": 1, "dilation": 1, "ceil_mode": False}:
                return self._node(
                    "MaxPool", self._planar(maps), kernel_shape=[3, 3], strides=[2, 2], pads=4 * [1]
                ), None
            case Tensor.mean, [_Maps() as maps, [2, 3]], {"keepdim": True}:
                return self._node("GlobalAveragePool", self._planar(maps)), None
            case torch.cat, [[_Maps(), _Maps()] as parts], {"dim": 1}:
                return self._node("Concat", *map(self._planar, parts), axis=1), None
        raise UntranslatableError

    def _convolution(
        self, maps: _Maps, weight: Tensor, bias: Tensor | None, stride: list[int], padding: list[int], groups: int
    ) -> tuple[str, np.ndarray | None]:
        (count, _, height, width), geometry = maps.shape, (*weight.shape[2:], *stride, *padding, groups)
        gains = weight.shape[:2].numel() >= _MIN_PRODUCTS and count * height * width >= 16 * _MIN_TILES
        if geometry == (3, 3, 1, 1, 1, 1, 1) and gains and self._may_tile and not height % 4 and not width % 4:
            name, rows = self._winograd(maps, weight)
        elif geometry == (1, 1, 1, 1, 0, 0, 1) and maps.rows is not None:
            name, rows = self._node("MatMul", maps.name, weight.flatten(1).T), maps.rows
        else:
            return self._node(
                "Conv", self._planar(maps), weight, bias, strides=stride, pads=2 * padding, group=groups
            ), None
        return name if bias is None else self._node("Add", name, bias), rows

    def _winograd(self, maps: _Maps, weight: Tensor) -> tuple[str, np.ndarray]:
        """Three matrix products. The result stays in its tiles' order, which steps on single pixels do not mind."""
        (name, rows), (count, channels, height, width) = self._as_rows(maps), maps.shape
        with_zeros = self._node("Pad", name, np.array([0, 0, 1, 0]))
        padded = np.pad(rows, ((0, 0), (1, 1), (1, 1)), constant_values=rows.size)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (6, 6), (1, 2))[:, ::4, ::4].reshape(-1, 36).T
        tiles = self._reshaped(self._node("Gather", with_zeros, windows), 36, -1)
        spectra = self._reshaped(self._node("MatMul", INPUT, tiles), 36, -1, channels)
        kernels = (KERNEL @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(36, channels, -1)
        products = self._reshaped(self._node("MatMul", spectra, kernels), 36, -1)
        name = self._reshaped(self._node("MatMul", OUTPUT.T, products), rows.size, -1)
        order = np.arange(rows.size).reshape(4, 4, count, height // 4, width // 4).transpose(2, 3, 0, 4, 1)
        return name, order.reshape(rows.shape)

    def _planar(self, maps: _Maps) -> str:
        if maps.rows is None:
            return maps.name
        return self._node("Transpose", self._node("Gather", maps.name, maps.rows), perm=(0, 3, 1, 2))

    def _as_rows(self, maps: _Maps) -> tuple[str, np.ndarray]:
        if maps.rows is not None:
            return maps.name, maps.rows
        count, channels, height, width = maps.shape
        name = self._reshaped(self._node("Transpose", maps.name, perm=(0, 2, 3, 1)), -1, channels)
        return name, np.arange(count * height * width).reshape(count, height, width)

    def _in_rows(self, maps: _Maps, wanted: np.ndarray) -> str:
        name, rows = self._as_rows(maps)
        return name if np.array_equal(rows, wanted) else self._node("Gather", name, rows.flat[wanted.argsort(None)])

    def _reshaped(self, name: str, *shape: int) -> str:
        return self._node("Reshape", name, np.array(shape))

    def _node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [it if isinstance(it, str) else self._constant(it) for it in inputs if it is not None]
        self.nodes.append(helper.make_node(kind, names, [name := f"{kind}{len(self.nodes)}"], **attributes))
        return name

    def _constant(self, value: Tensor | np.ndarray) -> str:
        array = value.detach().numpy() if isinstance(value, Tensor) else value
        self.constants.append(numpy_helper.from_array(array, name := f"constant{len(self.constants)}"))
        return name
