"""Starting a command quickly. Only the ``siamgap`` command does this, since the process is its own."""

import gc
import importlib
import sys

# MONAI imports each of these that is installed, for its training, logging, plotting, downloads and file readers.
# No transform or network of a pipeline needs them through MONAI.
_UNUSED_BY_MONAI = (
    *("mlflow", "ignite", "tensorboard", "tensorboardX", "clearml", "nni", "optuna", "transformers", "lpips"),
    *(
        "matplotlib",
        "pandas",
        "sklearn",
        "itk",
        "requests",
        "huggingface_hub",
        "gdown",
        "jsonschema",
        "onnx",
    ),
)


def import_monai_quickly() -> None:
    """Import MONAI as if those packages were not installed. Anything else can import them afterwards."""
    hidden = [name for name in _UNUSED_BY_MONAI if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()  # importing makes a million objects and no garbage
    try:
        importlib.import_module("monai")
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()
