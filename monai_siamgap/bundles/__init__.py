"""Bundle folders, their configs, and the conversion of older ones."""

from monai_siamgap.bundles.bundle import Bundle

__all__ = ["Bundle"]
