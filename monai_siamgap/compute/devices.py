"""Choosing the device, and getting the most from a CPU."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from monai_siamgap.compute.winograd import WinogradMode, is_allowed
from monai_siamgap.errors import UserError

_GPU = threading.RLock()


def choose_device(name: str | torch.device | None = None) -> str:
    """The device asked for, or else CUDA if there is one, or else the CPU."""
    try:
        device = torch.device(str(name) if name is not None else "cuda" if torch.cuda.is_available() else "cpu")
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"device {name!r} is not available; this machine can use {choose_device()}") from error
    return str(device)


def is_cuda(device: str | torch.device) -> bool:
    """Whether a device is a CUDA GPU."""
    return torch.device(device).type == "cuda"


@contextmanager
def device_lock(device: str) -> Iterator[None]:
    """Threads take turns on a GPU, and without cuDNN's TF32, which can move a probability by more than 0.001."""
    if is_cuda(device):
        with _GPU, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            yield
    else:
        yield


def cpu_has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Emulated, it is slower than float32."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fast_convolutions() -> AbstractContextManager:
    """A context for float32 networks: Winograd's convolution if the processor has AVX2 alone, where it is quicker."""
    is_wanted = is_allowed() and torch.backends.cpu.get_cpu_capability() == "AVX2"
    return WinogradMode() if is_wanted else nullcontext()


def keep_freed_memory() -> None:
    """Have glibc keep large blocks for the next batch, which otherwise faults every page of them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for parameter in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(parameter, 2**31 - 1)
