"""What the commands would say on the console, for the page. Their lines can hold the names of files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from monai_siamgap.errors import UserError, is_machine_fault


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())


@contextmanager
def warnings_of(*packages: str) -> Iterator[list[str]]:
    """Collect the warnings of some subpackages, and keep all that they say out of the log."""
    collector, loggers = _Collector(), [logging.getLogger(f"monai_siamgap.{it}") for it in packages]
    for logger in loggers:
        logger.addHandler(collector)
        logger.propagate = False
    try:
        yield collector.lines
    finally:
        for logger in loggers:
            logger.removeHandler(collector)
            logger.propagate = True


def in_words(error: Exception) -> str:
    """An error as a command gives it. Of an unforeseen one only the kind, since its text could name a patient."""
    is_known = isinstance(error, UserError | OSError) or is_machine_fault(error)
    return (is_known and str(error)) or f"the work failed with {type(error).__name__}"
