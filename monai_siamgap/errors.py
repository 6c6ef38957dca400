"""The errors that users can mend, told apart from the package's own faults."""

import errno
from enum import StrEnum, auto


class UserError(ValueError):
    """A setting or an input is wrong. The message names the cause in one line, and is shown without a traceback."""


class ReasonCode(StrEnum):
    """Why a file or a knee has no grade. The values are the ``reason_code`` of ``predictions.csv``, and stay fixed."""

    UNREADABLE = auto()
    EMPTY = auto()
    DAMAGED = auto()
    ARCHIVE = auto()
    UNSUPPORTED = auto()
    TOO_LARGE = auto()
    TOO_SMALL = auto()
    SEVERAL_FRAMES = auto()
    BLANK = auto()
    BAD_SPACING = auto()
    MODALITY = auto()
    VIEW = auto()
    OWN_RESULT = auto()
    CHILD = auto()
    NO_KNEE = auto()
    SECOND_KNEE = auto()
    CUT_OFF = auto()
    REPLACED = auto()
    MODEL_FAILED = auto()


class Refusal(UserError):
    """One file or knee cannot be graded.

    Args:
        code: the kind of cause.
        reason: the cause and a remedy, without the file's name.
    """

    def __init__(self, code: ReasonCode, reason: str) -> None:
        super().__init__(code, reason)
        self.code, self.reason = code, reason

    def __str__(self) -> str:
        return self.reason


def is_machine_fault(error: BaseException | None, unrelated: BaseException | None = None) -> bool:
    """Whether an error comes from the disk, the memory or the installation, and so says nothing about a file.

    Some libraries catch such an error and raise one of their own, so its causes count, as far as an ``unrelated`` one.
    """
    while error is not None and error is not unrelated:
        # A damaged offset makes a decoder seek to a place that cannot exist.
        is_io = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, errno.EOVERFLOW)
        if is_io or isinstance(error, ImportError | MemoryError):
            return True
        error = error.__cause__ or error.__context__
    return False
