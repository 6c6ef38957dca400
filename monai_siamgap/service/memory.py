"""Keeping a long-running process the size of its work."""

import ctypes
import gc
import platform
import zlib
from contextlib import suppress
from io import BytesIO

from pydicom.filereader import read_dataset, read_preamble
from pydicom.uid import DeflatedExplicitVRLittleEndian

_HAS_GLIBC = platform.libc_ver()[0] == "glibc"
_M_ARENA_MAX = -8


def settle_heap() -> None:
    """Call this when the model is loaded, and before the service's threads start."""
    gc.freeze()  # pynetdicom collects garbage often, and would walk through all of PyTorch each time
    if _HAS_GLIBC:  # threads come and go with each call and batch, and each would leave its own heap behind
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """Have glibc give back what large films have left unused."""
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def is_larger(content: bytes, limit: int) -> bool:
    """Whether a file has more bytes than a limit. Deflated DICOM counts inflated, as it is to read even one tag."""
    if len(content) > limit:
        return True
    with suppress(Exception):  # a damaged file gets a row that says so
        read_preamble(stream := BytesIO(content), force=True)
        meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
        if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
            return len(zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), limit + 1)) > limit
    return False
