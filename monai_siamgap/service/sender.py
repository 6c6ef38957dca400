"""Sends the outbox to the PACS, and never gives up."""

import logging
import ssl
import threading
from collections.abc import Callable
from functools import partial

from monai_siamgap.service.connections import TIMEOUT
from monai_siamgap.service.outbox import Outbox, PendingResult
from monai_siamgap.service.pacs import Pacs
from monai_siamgap.service.settings import Peer

logger = logging.getLogger(__name__)
_FIRST_PAUSE, _LONGEST_PAUSE, _LINGER = 0.5, 30, 0.5


class Sender:
    """A result leaves the outbox only when the PACS has said that it has it.

    Args:
        outbox: the results.
        pacs: where they go.
        ae_title: the service's own.
        tls: for the connection, if it uses TLS.
        stop: ends :meth:`run`.

    Attributes:
        trouble: why no result can be sent, for as long as that lasts.
    """

    def __init__(
        self, outbox: Outbox, pacs: Peer, ae_title: str, tls: ssl.SSLContext | None, stop: threading.Event
    ) -> None:
        self.trouble = ""
        self._outbox, self._pacs, self._stop = outbox, Pacs(pacs, ae_title, tls, TIMEOUT), stop
        self._pause, self._causes = _FIRST_PAUSE, set[str]()
        self._outcome: Callable[[], None] | None = None  # until it is recorded, so that a full disk repeats no result

    def run(self) -> None:
        while not self._stop.is_set():
            try:
                self._record_outcome()
                if self._outbox.is_due(_LINGER):
                    self._empty_outbox()
            except OSError as error:
                if not self._stop.is_set():
                    self._wait(error)

    def stop(self) -> None:
        """End :meth:`run`, without waiting for a PACS that stalls."""
        self._stop.set()
        self._pacs.close()

    def _wait(self, error: OSError) -> None:
        trouble = str(error) if isinstance(error, ConnectionError) else f"the outbox failed ({error.strerror or error})"
        if trouble != self.trouble:
            logger.warning("Results wait for the PACS, and are tried again: %s.", trouble)
        self.trouble = trouble
        self._stop.wait(self._pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _empty_outbox(self) -> None:
        with self._pacs.call():
            is_due = self._outbox.is_due(0)
            while is_due:  # each call settles or postpones a result, so a PACS that hangs up at once causes no loop
                self._outcome = self._send(self._outbox.take())
                self._record_outcome()
                is_due = self._outbox.is_due(_LINGER) and self._pacs.is_connected

    def _send(self, result: PendingResult) -> Callable[[], None]:
        """Gives what to record in the outbox."""
        try:
            cause = self._pacs.store(self._outbox.results / result.name)
        except FileNotFoundError:
            logger.warning("%s was deleted before it could be sent.", result.name)
            return partial(self._outbox.mark_missing, result)
        except Exception as error:  # one result must not hold up the others; the text could name the patient
            cause = f"the file cannot be sent ({type(error).__name__})"
        if not cause:
            return partial(self._outbox.close, result)
        if not result.refusals or cause not in self._causes:
            logger.warning("%s waits, and is tried again later: %s.", result.name, cause)
        self._causes.add(cause)
        return partial(self._outbox.postpone, result, cause)

    def _record_outcome(self) -> None:
        if self._outcome:
            self._outcome()
            if self.trouble:
                logger.info("Results go to the PACS again.")
            self._outcome, self.trouble, self._pause = None, "", _FIRST_PAUSE
