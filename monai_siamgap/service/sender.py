"""Sends the outbox to the PACS, and never gives up."""

import logging
import ssl
import threading

from pydicom.uid import (
    ComprehensiveSRStorage,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    SecondaryCaptureImageStorage,
)
from pynetdicom import AE, Association, evt
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from monai_siamgap.service.connections import TIMEOUT, tune
from monai_siamgap.service.outbox import Outbox, PendingResult
from monai_siamgap.service.settings import Peer

logger = logging.getLogger(__name__)
_FIRST_PAUSE, _LONGEST_PAUSE, _LINGER, _CONNECT_TIMEOUT = 0.5, 30, 0.5, 10


class Sender:
    """A result leaves the outbox only when the PACS has said that it is stored.

    Args:
        outbox: the results.
        pacs: where they go.
        ae_title: the service's own.
        tls: for the connection, if it uses TLS.
        stop: ends :meth:`run`.

    Attributes:
        trouble: why the PACS cannot be reached, for as long as that lasts.
    """

    def __init__(
        self, outbox: Outbox, pacs: Peer, ae_title: str, tls: ssl.SSLContext | None, stop: threading.Event
    ) -> None:
        self.trouble = ""
        self._outbox, self._pacs, self._tls, self._stop = outbox, pacs, tls, stop
        self._entity = AE(ae_title)
        self._entity.connection_timeout, self._entity.dimse_timeout = _CONNECT_TIMEOUT, TIMEOUT
        for sop_class in (ComprehensiveSRStorage, SecondaryCaptureImageStorage):
            self._entity.add_requested_context(sop_class, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])

    def run(self) -> None:
        pause = _FIRST_PAUSE
        while not self._stop.is_set():
            if not self._outbox.is_due(_LINGER):
                continue
            try:
                association = self._associate()
            except (OSError, UnicodeError) as error:  # also for a host's name that is not known
                if not self.trouble:
                    logger.warning("Results wait for the PACS, and are tried again: %s.", error)
                self.trouble = str(error)
                self._stop.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
                continue
            if self.trouble:
                logger.info("The PACS answers again.")
            self.trouble, pause = "", _FIRST_PAUSE
            self._empty_outbox(association)

    def stop(self) -> None:
        """End :meth:`run`, without waiting for a PACS that stalls."""
        self._stop.set()
        for association in self._entity.active_associations:
            association.abort()
            association.dimse.msg_queue.put((None, None))  # what a time-out gives to the thread that waits

    def _associate(self) -> Association:
        association = self._entity.associate(
            self._pacs.host,
            self._pacs.port,
            ae_title=self._pacs.ae_title,
            tls_args=(self._tls, self._pacs.host) if self._tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, tune)],
        )
        if association.is_rejected:
            raise ConnectionError(f"it rejects the call; check its AE title, and that it knows {self._entity.ae_title}")
        if association.rejected_contexts and not association.accepted_contexts:
            raise ConnectionError("it takes neither Structured Reports nor Secondary Captures")
        if not association.is_established:
            raise ConnectionError("it does not answer" + ", or TLS fails" * bool(self._tls))
        return association

    def _empty_outbox(self, association: Association) -> None:
        while self._outbox.is_due(_LINGER) and association.is_established and not self._stop.is_set():
            result = self._outbox.take()
            try:
                failure = self._send(association, result)
            except Exception as error:  # one result must not hold up the others; the text could name the patient
                failure = type(error).__name__
            if failure:
                self._outbox.postpone(result)
                if not result.refusals:
                    logger.warning("The PACS did not take %s (%s). It is tried again later.", result.name, failure)
        association.release()

    def _send(self, association: Association, result: PendingResult) -> str:
        """Gives what went wrong, if anything."""
        path = self._outbox.results / result.name
        if not path.is_file():
            logger.warning("%s was deleted before it could be sent.", result.name)
        elif (status := association.send_c_store(path).get("Status")) is None:
            association.abort()
            return "no answer"
        elif code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
            return f"status 0x{status:04X}"
        self._outbox.close(result)
        return ""
