"""Whether an engine should split its batches into single knees, as MONAI's handlers and transforms expect."""

from typing import Any

from monai.handlers import LrScheduleHandler, ValidationHandler


def needs_decollation(parts: list[Any]) -> bool:
    """Whether an engine has handlers, metrics or postprocessing besides the bundle's own.

    The bundle's own do without, since decollating makes every step wait for the device.
    """
    items = [item for part in parts for item in (part if isinstance(part, list) else [part]) if item is not None]
    stock = [item for item in items if not type(item).__module__.startswith("monai_siamgap.")]
    return any(not isinstance(item, LrScheduleHandler | ValidationHandler) for item in stock)
