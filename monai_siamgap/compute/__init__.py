"""Devices, threads, processes and ONNX Runtime."""
