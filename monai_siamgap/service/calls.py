"""A call to the DICOM port: who is let in, and one line in the log if it fails."""

import logging
import re

from pynetdicom import Association, evt
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.pdu_primitives import A_ASSOCIATE

from monai_siamgap.service.connections import Connection
from monai_siamgap.service.negotiation import prefer_lossless, turn_down_unsupported
from monai_siamgap.service.settings import Settings

logger = logging.getLogger(__name__)
PDU_BYTES, MOST_CALLS = 2**20, 32
# The result, source and reason of an A-ASSOCIATE-RJ.
_NO_REASON, _UNKNOWN_CALLER, _UNKNOWN_CALLED, _BUSY = (1, 1, 1), (1, 1, 3), (1, 1, 7), (2, 3, 2)
_HEADER_BYTES, _CALLED, _CALLING = 6, slice(4, 20), slice(20, 36)  # of an A-ASSOCIATE-RQ; the titles after its header


def log_failure(caller: str, cause: str) -> None:
    """The line for a call that was rejected or aborted."""
    logger.warning("A call from %s failed: %s.", caller, cause)


class Call(Connection):
    """An incoming association."""

    def __init__(self, association: Association, settings: Settings) -> None:
        super().__init__(association, settings.max_bytes + PDU_BYTES)
        self._settings, self._caller = settings, association.requestor.address
        association.bind(evt.EVT_REQUESTED, self._admit)
        association.bind(evt.EVT_ACSE_SENT, self._answer)
        association.bind(evt.EVT_DIMSE_RECV, self._check_message)

    def _read(self, nr_bytes: int) -> bytearray:
        is_request = self._received == _HEADER_BYTES
        content = super()._read(nr_bytes)
        if is_request and len(content) >= _CALLING.stop:
            content[_CALLED], content[_CALLING] = _mended(content[_CALLED]), _mended(content[_CALLING])
            self._caller = f"{content[_CALLING].decode().strip()!r} at {self._caller}"
        return content

    def _fail(self, cause: str) -> None:
        if self._has_ended:
            return
        super()._fail(cause)
        if self._received:  # else it has only shaken hands
            log_failure(self._caller, cause)
        if not self._association.requestor.primitive:
            self._association.dul.to_user_queue.put(None)  # type: ignore[arg-type]  # ends the wait for a request

    def _admit(self, _: evt.Event) -> None:
        association, settings = self._association, self._settings
        request, address = association.requestor.primitive, association.requestor.address
        assert request
        called, offers = request.called_ae_title, association.requestor.requested_contexts
        if settings.callers and not any(it.fits(request.calling_ae_title, address) for it in settings.callers):
            self._reject(_UNKNOWN_CALLER, "--allow does not list this AE title at this address")
        elif called != settings.ae_title:
            self._reject(_UNKNOWN_CALLED, f"it called the AE title {called!r}, not {settings.ae_title!r}")
        elif sum(bool(it.requestor.primitive) for it in association.ae.active_associations) > MOST_CALLS:
            self._reject(_BUSY, f"there are too many associations, of which {MOST_CALLS} may be open at once")
        elif not (offers and all(it.abstract_syntax and it.transfer_syntax for it in offers)):
            self._reject(_NO_REASON, "its request lacks a class or a transfer syntax")
        else:
            prefer_lossless(offers)

    def _reject(self, code: tuple[int, int, int], cause: str) -> None:
        self._fail(cause)
        self._association.acse.send_reject(*code)
        self._association.kill()

    def _answer(self, event: evt.Event) -> None:
        if not isinstance(answer := event.primitive, A_ASSOCIATE):  # type: ignore[attr-defined]
            return
        contexts = answer.presentation_context_definition_results_list
        if not (unwanted := turn_down_unsupported(contexts, self._association.requestor.requested_contexts)):
            return
        if all(it.result for it in contexts):
            self._fail(f"all that it offered was turned down: {unwanted}")
        else:
            logger.warning("A call from %s goes on, but a part of it was turned down: %s.", self._caller, unwanted)

    def _check_message(self, event: evt.Event) -> None:
        """pynetdicom would leave the caller waiting for an answer."""
        if isinstance(event.message, C_STORE_RQ) and not event.message.command_set.get("AffectedSOPInstanceUID"):
            self.break_off("it sent an object without a SOP Instance UID")


def _mended(title: bytearray) -> bytes:
    """An AE title that pynetdicom can read. As in DCMTK, it ends at a NUL, and may be blank."""
    text = re.sub(rb"[^ -\[\]-~]", b"?", title.partition(b"\0")[0].strip())
    return (text or b"(blank)").ljust(len(title))
