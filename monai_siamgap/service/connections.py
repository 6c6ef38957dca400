"""What pynetdicom's connections lack: a time limit, a limit to what a peer can send, and the cause of a failure."""

import socket
import ssl
from contextlib import suppress

from pynetdicom import Association, evt
from pynetdicom.fsm import TRANSITION_TABLE

from monai_siamgap.service.tls import tls_failure

TIMEOUT = 60
"""The seconds for which a DICOM peer may be silent."""
STOPPING, DROPPED, USES_TLS = "the service is stopping", "it dropped the connection", "it uses TLS, unlike the service"
_MALFORMED = "it sent a malformed or unexpected message"
_PDU_TYPES, _TLS_RECORD_TYPES = range(1, 8), (21, 22)
# Events, a state and actions of the state machine, as PS3.8 names them.
_LOCAL_ABORT, _PEER_ABORT, _CLOSED, _CLOSING, _RELEASES = "Evt15", "Evt16", "Evt17", "Sta13", ("AR-3", "AR-4")


class Connection:
    """Reads for an association that has just connected, and watches its state machine.

    Args:
        association: its ``network_timeout`` also holds within a message.
        limit: the bytes that a message may have. pynetdicom collects a whole message in memory before any handler sees
            it, and believes any length in a PDU.

    Attributes:
        failure: why the association ended without a release. "It" is the peer, of whose text this holds nothing.
    """

    def __init__(self, association: Association, limit: int) -> None:
        transport, machine = association.dul.socket, association.dul.state_machine
        assert transport and transport.socket
        self.failure, self.socket = "", transport.socket
        self._association, self._limit, self._has_ended = association, limit, False
        self._received = self._announced = 0  # bytes, of the connection and of the present message
        self.socket.settimeout(association.network_timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
        self._do_action = machine.do_action
        transport.recv, machine.do_action = self._read, self._act  # type: ignore[method-assign]
        association.bind(evt.EVT_DIMSE_RECV, self._end_message)

    def break_off(self, cause: str) -> None:
        """End the association from any thread, without waiting for the peer."""
        self._fail(cause)
        hang_up(self.socket)

    def _fail(self, cause: str) -> None:
        """Only the first cause counts."""
        if not self._has_ended:
            self.failure, self._has_ended = cause, True

    def _end_message(self, _: evt.Event) -> None:
        self._announced = 0

    def _read(self, nr_bytes: int) -> bytearray:
        self._announced += nr_bytes
        if self._announced > self._limit:
            self.break_off(f"it announced a message of over {self._limit / 2**20:.0f} MB")
            raise ConnectionAbortedError
        content = bytearray()
        try:
            while len(content) < nr_bytes and (part := self.socket.recv(min(nr_bytes - len(content), 2**18))):
                content += part
                self._received += len(part)
        except TimeoutError:
            self._fail(self._silence)
            raise
        except ssl.SSLError as error:
            self._fail(tls_failure(error))
            raise
        if content and self._received == len(content) and content[0] not in _PDU_TYPES:
            self.break_off(USES_TLS if content[0] in _TLS_RECORD_TYPES else "it is not DICOM")
            raise ConnectionAbortedError
        return content

    def _act(self, event: str) -> None:
        machine = self._association.dul.state_machine
        action = TRANSITION_TABLE.get((event, machine.current_state), "")
        if action.startswith("AA"):  # the actions that abort
            self._fail(self._cause(event))
        self._has_ended |= action in _RELEASES
        try:
            self._do_action(event)
        except Exception:  # pynetdicom has stopped its thread, whose traceback could quote a UID
            self.break_off(_MALFORMED)
            self._association.dimse.msg_queue.put((None, None))  # what a time-out gives to a thread that waits
        if machine.current_state == _CLOSING:
            self._fail("it uses another version of the protocol")  # the one request that pynetdicom rejects unasked

    def _cause(self, event: str) -> str:
        if event == _LOCAL_ABORT and self._association.dul.idle_timer_expired():
            return self._silence
        return {_PEER_ABORT: "it aborted the call", _CLOSED: DROPPED}.get(event, _MALFORMED)

    @property
    def _silence(self) -> str:
        return f"it was silent for {self._association.network_timeout:g} seconds"


def hang_up(connection: socket.socket) -> None:
    """Wake whichever thread waits on a socket. That thread closes it."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)  # an SSLSocket's own would first turn TLS off
