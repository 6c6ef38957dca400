"""ONNX graphs without weights, so that one export serves every network of an architecture.

Every command would pay for exporting the shipped networks, so ``scripts/make_graphs.py`` stores their graphs here.
"""

import hashlib
import io
import threading
import warnings
from pathlib import Path

import torch
from torch import nn

STORED = Path(__file__).with_name("stored_graphs")
AXES = {0: "batch", 2: "height", 3: "width"}
_EXPORTING = threading.Lock()  # the exporter keeps its settings in globals
_KNOWN = (nn.Sequential, nn.Identity, nn.Dropout, nn.ReLU, nn.SiLU, nn.Sigmoid)
_KNOWN_2D = (nn.Conv2d, nn.ConvTranspose2d, nn.BatchNorm2d, nn.MaxPool2d)


def is_exportable(layers: nn.Module) -> bool:
    """Other layers may hold state or branch on their input, or make the exporter print."""
    kinds = {type(layer) for layer in layers.modules()} - {*_KNOWN, *_KNOWN_2D}
    pads_with_zeros = all(getattr(layer, "padding_mode", "zeros") == "zeros" for layer in layers.modules())
    return pads_with_zeros and all(kind.__module__.startswith(("monai.", "monai_siamgap.")) for kind in kinds)


def stored_path(layers: nn.Module) -> Path:
    """Where the package would hold the graph of layers of these kinds and sizes. It may still compute another thing."""
    kinds = [type(layer).__name__ for layer in layers.modules()]
    sizes = [(name, *value.shape) for name, value in layers.state_dict().items()]
    return STORED / f"{hashlib.sha256(repr((kinds, sizes)).encode()).hexdigest()[:16]}.onnx"


def export(layers: nn.Module, example: torch.Tensor) -> bytes:
    """The graph from an ``input`` of any batch and size. Its weights are external, and named as in the state dict."""
    import onnx  # slow to import, and a stored graph does without

    with _EXPORTING:
        # The newer exporter needs onnxscript, and patches PyTorch for all threads while it traces.
        warnings.filterwarnings("ignore", category=DeprecationWarning, module=rf"{__name__}|torch\.onnx")
        torch.onnx.export(
            layers,
            (example,),
            stream := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["input"],
            dynamic_axes={"input": AXES},
            opset_version=18,
            dynamo=False,
            export_params=False,
            keep_initializers_as_inputs=True,  # or weights that happen to be equal become one
            do_constant_folding=False,
        )
    model, state = onnx.load_from_string(stream.getvalue()), layers.state_dict()
    for weight in model.graph.input[1:]:  # ONNX Runtime optimises only for weights that are constants
        constant = model.graph.initializer.add(name=weight.name, dims=state[weight.name].shape)
        constant.data_type, constant.data_location = weight.type.tensor_type.elem_type, onnx.TensorProto.EXTERNAL
        constant.external_data.add(key="location", value="weights")
    del model.graph.input[1:]
    return model.SerializeToString()
