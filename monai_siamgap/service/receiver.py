"""The DICOM port: C-ECHO, and C-STORE into the inbox."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from pydicom import Dataset
from pynetdicom import AE, _config, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from monai_siamgap.errors import UserError
from monai_siamgap.service.connections import TIMEOUT, Meter
from monai_siamgap.service.inbox import Inbox
from monai_siamgap.service.memory import is_larger
from monai_siamgap.service.settings import Settings

logger = logging.getLogger(__name__)
SUCCESS, OUT_OF_RESOURCES = 0x0000, 0xA700
_UNKNOWN_CALLER = (1, 1, 3)  # rejected for good, by the service user, for the calling AE title
_STANDARD_SYNTAX = "1.2.840.10008.1.2"
_ASSOCIATIONS, _PDU_BYTES = 32, 2**20


@contextmanager
def receiving(settings: Settings, inbox: Inbox, tls: ssl.SSLContext | None) -> Iterator[int]:
    """Answer callers in threads, and give the port.

    Raises:
        UserError: if the port cannot be opened.
    """
    # Any class is taken, private ones too: one that is turned down fails the sender's whole job, knees included.
    _config.UNRESTRICTED_STORAGE_SERVICE = True
    entity = AE(settings.ae_title)
    entity.add_supported_context(Verification)
    entity.require_called_aet, entity.require_calling_aet = True, [it.ae_title for it in settings.callers]
    entity.maximum_associations, entity.maximum_pdu_size, entity.network_timeout = _ASSOCIATIONS, _PDU_BYTES, TIMEOUT
    handlers: list = [
        (evt.EVT_CONN_OPEN, Meter, [settings.max_bytes + _PDU_BYTES]),
        (evt.EVT_REQUESTED, _check_caller, [settings]),
        (evt.EVT_REQUESTED, _prefer_standard_syntaxes),
        (evt.EVT_REJECTED, _log_rejection),
        (evt.EVT_C_STORE, _store, [inbox, settings]),
    ]
    try:
        server = entity.start_server((settings.host, settings.dicom_port), False, tls, handlers)
    except OSError as error:
        raise UserError(f"port {settings.dicom_port}: {error.strerror}; choose another with --dicom-port") from error
    try:
        assert server
        yield server.server_address[1]
    finally:
        entity.shutdown()


def _check_caller(event: evt.Event, settings: Settings) -> None:
    caller = event.assoc.requestor
    assert caller.primitive
    if settings.callers and not any(
        it.fits(caller.primitive.calling_ae_title, caller.address) for it in settings.callers
    ):
        event.assoc.acse.send_reject(*_UNKNOWN_CALLER)
        _log_rejection(event)
        event.assoc.kill()


def _log_rejection(event: evt.Event) -> None:
    caller, answer = event.assoc.requestor, event.assoc.acceptor.primitive
    assert caller.primitive and answer
    logger.warning("Rejected %a at %s: %s.", caller.primitive.calling_ae_title, caller.address, answer.reason_str)


def _prefer_standard_syntaxes(event: evt.Event) -> None:
    """The sender's first choice is taken, so that it need not transcode; but no decoder knows a vendor's own."""
    for context in event.assoc.requestor.requested_contexts:
        context.transfer_syntax.sort(key=lambda it: not it.startswith(_STANDARD_SYNTAX))


def _store(event: evt.Event, inbox: Inbox, settings: Settings) -> int | Dataset:
    """The bytes are kept as they came. No tag of the film is read here, so a bad one cannot harm the call."""
    if is_larger(content := event.encoded_dataset(), settings.max_bytes):
        return _refusal(f"The file is over {settings.max_upload_mb:g} MB")
    try:
        inbox.add(content, ".dcm", is_upload=False)
    except OSError as error:
        return _refusal(f"The store cannot be written: {error.strerror}")
    return SUCCESS


def _refusal(comment: str) -> Dataset:
    logger.warning("Refused a C-STORE. %s.", comment)
    status = Dataset()
    status.Status, status.ErrorComment = OUT_OF_RESOURCES, comment[:64]
    return status
