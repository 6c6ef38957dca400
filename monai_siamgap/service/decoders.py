"""Decoding in child processes. A decoder's crash cannot be caught, and no thread that hangs can be ended."""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, LifoQueue
from typing import Any, TypeVar

from monai_siamgap.errors import ReasonCode, Refusal

Answer = TypeVar("Answer")

CRASHED = "reading the file crashed or stalled the decoder; export it again, uncompressed"
_TRIES, _GRACE = 2, 10
_CRASHES = {-it for it in signal.Signals if it.name in ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")}
_WINDOWS_CRASHES = range(0xC0000000, 0xD0000000)


class DecoderEndedError(RuntimeError):
    """A child process ended through no fault of a file's, as when memory runs out."""


class _Child:
    def __init__(self) -> None:
        self._has_stalled = False
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # decoders quote what they read
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )

    def call(
        self, function: Callable[..., Any], arguments: tuple, timeout: float
    ) -> tuple[Any, Exception | None] | None:
        """What the function returned and raised; None if it crashed or stalled, after which the child is gone."""
        assert self.process.stdin and self.process.stdout
        timer = threading.Timer(timeout, self._time_out)
        try:
            pickle.dump((function, arguments, timeout), self.process.stdin)
            self.process.stdin.flush()
            pickle.load(self.process.stdout)  # it has begun; a slow start is not the file's
            timer.start()
            return pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError) as error:
            code = self.process.wait()
            if timer.ident and (self._has_stalled or code in _CRASHES or code in _WINDOWS_CRASHES):
                return None
            raise DecoderEndedError from error
        finally:
            timer.cancel()

    def close(self) -> None:
        self.process.kill()
        with suppress(BrokenPipeError), self.process:
            pass

    def _time_out(self) -> None:
        self._has_stalled = True
        self.process.kill()


class Decoders:
    """A child process for each thread that decodes at the same time.

    Args:
        timeout: the seconds that a call may take.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout, self._is_closed = timeout, False
        self._all: set[_Child] = set()
        self._idle: LifoQueue[_Child] = LifoQueue()
        self._idle.put(self._start())

    def __call__(self, function: Callable[..., Answer], *arguments: object) -> Answer:
        """Call a function that can be imported.

        Raises:
            Refusal: if it crashes or stalls twice.
            DecoderEndedError: if its process is ended from outside.
        """
        for _ in range(_TRIES):
            child, outcome = self._take(), None
            try:
                outcome = child.call(function, arguments, self._timeout)
            finally:
                if outcome:
                    self._idle.put(child)
                else:
                    self._discard(child)
            if outcome and outcome[1]:
                raise outcome[1]
            if outcome:
                return outcome[0]
        raise Refusal(ReasonCode.DAMAGED, CRASHED)

    def interrupt(self) -> None:
        """End the calls that are under way, and refuse others."""
        self._is_closed = True
        for child in list(self._all):
            child.process.kill()

    def close(self) -> None:
        """Once no call is under way."""
        for child in list(self._all):
            self._discard(child)

    def _take(self) -> _Child:
        with suppress(Empty):
            while (child := self._idle.get_nowait()).process.poll() is not None:
                self._discard(child)
            return child
        return self._start()

    def _start(self) -> _Child:
        self._all.add(child := _Child())
        if self._is_closed:
            child.process.kill()
        return child

    def _discard(self, child: _Child) -> None:
        child.close()
        self._all.discard(child)


def _serve() -> None:
    import monai_siamgap.radiographs.reading  # noqa: F401 (now, and not when the first film waits)

    calls, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a decoder that prints must not garble the answers
    while calls.peek():
        function, arguments, timeout = pickle.load(calls)
        pickle.dump(None, answers)
        answers.flush()
        faulthandler.dump_traceback_later(timeout + _GRACE, exit=True)  # in case the service is killed meanwhile
        try:
            pickle.dump((function(*arguments), None), answers, pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            error.add_note("".join(traceback.format_tb(error.__traceback__)))
            pickle.dump((None, error), answers)
        answers.flush()
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    _serve()
