"""Keeping this package's dependencies from writing an id of the machine, and from calling their makers."""

import os
import sys

_SWITCHES = {"ORT_DISABLE_TELEMETRY": "1", "MLFLOW_DISABLE_TELEMETRY": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}


def disable_telemetry() -> None:
    """Set the variables that each library reads on import, and stop those libraries that have read them already.

    ONNX Runtime cannot be stopped once it is imported. MLflow can, but it has written its id by then.
    """
    os.environ.update(_SWITCHES)
    if mlflow_telemetry := sys.modules.get("mlflow.telemetry"):
        mlflow_telemetry.set_telemetry_client()  # reads the variable again, and drops the client
    if hub_constants := sys.modules.get("huggingface_hub.constants"):
        vars(hub_constants)["HF_HUB_DISABLE_TELEMETRY"] = True
