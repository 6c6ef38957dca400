"""Starting over when a decoder crashes or hangs. Neither can be caught, and no thread can be ended from outside."""

import ctypes
import faulthandler
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

logger = logging.getLogger(__name__)
_GRACE = 10


class Watchdog:
    """Replaces the process with a new run of its command, if work on a film crashes or takes too long.

    The process keeps its id, so it needs no supervisor. If the interpreter is too damaged for that, the process ends.

    Args:
        timeout: the seconds that a film may take.

    Attributes:
        restarts: if false, the process ends instead.
    """

    def __init__(self, timeout: float) -> None:
        self.restarts, self._timeout = True, timeout
        self._on_failure: Callable[[], None] | None = None
        if os.name == "posix":
            # Python's own handlers run only after the faulting code has returned, which it never does.
            self._handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(self._crashed)
            faulthandler.disable()
            for fault in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT):
                ctypes.CDLL(None).signal(fault, self._handler)
        faulthandler.enable()  # prints where it happened, and then calls that handler

    @contextmanager
    def __call__(self, on_failure: Callable[[], None]) -> Iterator[None]:
        """Watch the work on one film. ``on_failure`` is the last thing that a failing process does."""
        timer = threading.Timer(self._timeout, self._restart, [f"took over {self._timeout:g} seconds"])
        self._on_failure = on_failure
        timer.start()
        faulthandler.dump_traceback_later(self._timeout + _GRACE, exit=True)  # this one needs no interpreter lock
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            timer.cancel()
            self._on_failure = None

    def _crashed(self, fault: int) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [fault])  # the new run would inherit the mask
        self._restart(f"caused {signal.Signals(fault).name}")
        os._exit(128 + fault)

    def _restart(self, cause: str) -> None:
        if on_failure := self._on_failure:
            logger.error("A film %s. %s", cause, "Starting again." if self.restarts else "Stopping.")
            with suppress(OSError):
                on_failure()
            if self.restarts:
                with suppress(OSError):
                    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
            os._exit(1)
