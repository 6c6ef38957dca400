"""The errors that users can mend, told apart from the package's own faults."""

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
