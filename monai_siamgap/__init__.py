"""Kellgren-Lawrence grading of knee radiographs with the Siamese-GAP network. For research, not diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from monai_siamgap.telemetry import disable_telemetry

if TYPE_CHECKING:
    from monai_siamgap.bundles import Bundle
    from monai_siamgap.errors import UserError
    from monai_siamgap.inference import Grader
    from monai_siamgap.networks import SiameseGAPNet
    from monai_siamgap.prediction import predict

__version__ = "0.3.0"
__all__ = ["Bundle", "Grader", "SiameseGAPNet", "UserError", "predict"]

_HOMES = {
    "Bundle": "bundles",
    "Grader": "inference",
    "SiameseGAPNet": "networks",
    "UserError": "errors",
    "predict": "prediction",
}

disable_telemetry()  # before any module of this package imports a library that has some


def __getattr__(name: str) -> Any:
    """Import on first use: MONAI takes seconds to load, and ``siamgap --help`` should not wait for it."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
