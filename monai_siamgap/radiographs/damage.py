"""Telling a damaged file from a fault of the machine's, or of this package's."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monai_siamgap.errors import ReasonCode, Refusal, is_machine_fault

logger = logging.getLogger(__name__)

DAMAGED = "the file is damaged or cut short; copy or export it again"


class BoundedFile(io.BufferedReader):
    """A file for a decoder to read. A plain one reserves the gigabytes that a damaged length asks for."""

    def __init__(self, path: Path) -> None:
        self._size = path.stat().st_size
        super().__init__(io.FileIO(str(path)))

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self._size))


@contextmanager
def decoding() -> Iterator[None]:
    """Wrap only the calls that parse a file's bytes. Each decoder has errors of its own for bytes that it cannot use.

    Raises:
        Refusal: in place of such an error. A fault of the disk, the memory or the installation passes.
    """
    callers_own = sys.exception()
    try:
        yield
    except Exception as error:
        if isinstance(error, Refusal) or is_machine_fault(error, callers_own):
            raise
        logger.debug("A decoder raised %s", type(error).__name__)  # its text could name the patient
        raise Refusal(ReasonCode.DAMAGED, DAMAGED) from error
