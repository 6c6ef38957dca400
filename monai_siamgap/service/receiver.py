"""The DICOM port: C-ECHO, and C-STORE into the inbox."""

import logging
import ssl
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

from pydicom import Dataset
from pynetdicom import AE, _config, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from monai_siamgap.errors import UserError
from monai_siamgap.service.calls import PDU_BYTES, Call
from monai_siamgap.service.connections import STOPPING, TIMEOUT
from monai_siamgap.service.inbox import Inbox
from monai_siamgap.service.listener import Listener
from monai_siamgap.service.memory import is_larger
from monai_siamgap.service.settings import Settings

logger = logging.getLogger(__name__)
SUCCESS, OUT_OF_RESOURCES = 0x0000, 0xA700


@contextmanager
def receiving(settings: Settings, inbox: Inbox, tls: ssl.SSLContext | None) -> Iterator[int]:
    """Answer callers in threads, and give the port.

    Raises:
        UserError: if the port cannot be opened.
    """
    # Any class is taken, private ones too: one that is turned down fails the sender's whole job, knees included.
    _config.UNRESTRICTED_STORAGE_SERVICE = True
    # Devices write UIDs of over 64 characters, and their version's name with NUL or accents. None of that harms a film.
    _config.VALIDATORS.update(UI=lambda _: (True, ""), AE=lambda _: (True, ""))
    _config.CODECS = ("latin-1",)
    entity = AE(settings.ae_title)
    entity.add_supported_context(Verification)
    entity.maximum_associations = sys.maxsize  # a Call counts them, without the connections that have asked for none
    entity.maximum_pdu_size, entity.network_timeout, entity.acse_timeout = PDU_BYTES, TIMEOUT, TIMEOUT
    calls: WeakSet[Call] = WeakSet()
    handlers: list = [
        (evt.EVT_CONN_OPEN, lambda event: calls.add(Call(event.assoc, settings))),
        (evt.EVT_C_STORE, _store, [inbox, settings]),
    ]
    address = (settings.host, settings.dicom_port)
    try:
        listener = entity.make_server(address, ssl_context=tls, evt_handlers=handlers, server_class=Listener)
    except OSError as error:
        raise UserError(f"port {settings.dicom_port}: {error.strerror}; choose another with --dicom-port") from error
    threading.Thread(target=listener.serve_forever, args=[0.1], daemon=True).start()
    try:
        yield listener.server_address[1]
    finally:
        listener.shutdown()
        for call in calls:
            call.break_off(STOPPING)
        for association in entity.active_associations:
            association.join()


def _store(event: evt.Event, inbox: Inbox, settings: Settings) -> int | Dataset:
    """The bytes are kept as they came."""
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
