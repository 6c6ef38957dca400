"""Devices, threads, processes and ONNX Runtime."""

from monai_siamgap.compute.devices import choose_device, is_cuda

__all__ = ["choose_device", "is_cuda"]
