"""Calls to the PACS, and why one failed in plain words."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydicom.uid import (
    ComprehensiveSRStorage,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    SecondaryCaptureImageStorage,
)
from pynetdicom import AE, Association, evt
from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, STORAGE_SERVICE_CLASS_STATUS, code_to_category

from monai_siamgap.outputs.dicom.text import read_verbatim
from monai_siamgap.service.connections import DROPPED, STOPPING, USES_TLS, Connection
from monai_siamgap.service.settings import Peer
from monai_siamgap.service.tls import shake_hands

_CLASSES = {ComprehensiveSRStorage: "Structured Reports", SecondaryCaptureImageStorage: "Secondary Captures"}
_DUPLICATE_INSTANCE = 0x0111
_CONNECT_TIMEOUT, _ANSWER_BYTES = 10, 2**20


class Pacs:
    """The node that takes the results. Only :meth:`close` is for another thread.

    Args:
        peer: its address.
        ae_title: the service's own.
        tls: for the connection, if it uses TLS.
        timeout: the seconds for which it may be silent.
    """

    def __init__(self, peer: Peer, ae_title: str, tls: ssl.SSLContext | None, timeout: float) -> None:
        self._peer, self._tls, self._is_closed = peer, tls, False
        self._connection: Connection | None = None
        self._entity = entity = AE(ae_title)
        entity.connection_timeout = _CONNECT_TIMEOUT
        entity.acse_timeout = entity.dimse_timeout = entity.network_timeout = timeout
        for sop_class in _CLASSES:
            entity.add_requested_context(sop_class, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])

    @contextmanager
    def call(self) -> Iterator[None]:
        """An association, for :meth:`store`.

        Raises:
            ConnectionError: with the reason that there is none.
        """
        self._association = self._associate()
        try:
            yield
        finally:
            if self.is_connected:
                self._association.release()

    @property
    def is_connected(self) -> bool:
        """Whether the call still goes on."""
        return self._association.is_established and not self._failure

    def store(self, path: Path) -> str:
        """Send a file. Gives why the PACS does not have it, if it does not."""
        dataset = read_verbatim(path)
        if all(it.abstract_syntax != dataset.SOPClassUID for it in self._association.accepted_contexts):
            return f"the PACS takes no {_CLASSES[dataset.SOPClassUID]}"
        status = self._association.send_c_store(dataset).get("Status") if self.is_connected else None
        if status is None:
            assert self._connection
            self._connection.break_off("it did not answer")
            return f"the call to the PACS failed ({self._failure or 'it ended the call'})"
        if status == _DUPLICATE_INSTANCE or code_to_category(status) in (STATUS_SUCCESS, STATUS_WARNING):
            return ""
        _, meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", "unknown"))
        return f"the PACS answered with status 0x{status:04X} ({meaning})"

    def close(self) -> None:
        """Break off the present call and any later one."""
        self._is_closed = True
        if connection := self._connection:
            connection.break_off(STOPPING)

    @property
    def _failure(self) -> str:
        return self._connection.failure if self._connection else "it cannot be reached"

    def _associate(self) -> Association:
        peer, self._connection = self._peer, None
        try:
            association = self._entity.associate(
                peer.host,
                peer.port,
                ae_title=peer.ae_title,
                tls_args=(self._tls, peer.host) if self._tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, self._connect), (evt.EVT_PDU_RECV, self._note_rejection)],
            )
        except (OSError, UnicodeError) as error:  # as for a host's name that is not known
            raise ConnectionError(f"it cannot be reached ({error})") from error
        if association.is_established:
            return association
        if association.rejected_contexts:
            raise ConnectionError(f"it takes no {' and no '.join(_CLASSES.values())}")
        needs_tls = self._failure in (DROPPED, USES_TLS) and not self._tls
        raise ConnectionError(
            (self._failure or "it did not answer") + "; if it uses TLS, give --send-tls-ca" * needs_tls
        )

    def _connect(self, event: evt.Event) -> None:
        self._connection = connection = Connection(event.assoc, _ANSWER_BYTES)
        _reserve_answers(event.assoc)
        if self._is_closed:
            connection.break_off(STOPPING)
        elif isinstance(connection.socket, ssl.SSLSocket) and (failure := shake_hands(connection.socket)):
            connection.break_off(failure)

    def _note_rejection(self, event: evt.Event) -> None:
        """An association's ``is_rejected`` misses a rejection that comes at once."""
        if self._connection and isinstance(event.pdu, A_ASSOCIATE_RJ):
            reason, titles = event.pdu.to_primitive().reason_str, f"{self._entity.ae_title} to {self._peer.ae_title}"
            self._connection.break_off(f"it rejected the call from {titles} ({reason})")


def _reserve_answers(association: Association) -> None:
    """Keep an association's own thread from polling for messages.

    On a busy machine it takes an answer now and then from the thread that waits for it, which then times out.
    """
    get = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: get(True) if block else (None, None)  # type: ignore[method-assign]
