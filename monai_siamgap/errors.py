"""The errors that users can mend, told apart from the package's own faults."""


class UserError(ValueError):
    """A setting or an input is wrong. The message names the cause in one line, and is shown without a traceback."""


class Refusal(UserError):
    """One file cannot be graded. The message is the reason, and does not name the file."""
