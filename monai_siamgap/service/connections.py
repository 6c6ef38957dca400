"""What pynetdicom's sockets lack: a time limit, prompt small messages, and a limit to what a caller can send."""

import logging
import socket

from pynetdicom import evt

logger = logging.getLogger(__name__)
TIMEOUT = 60
"""The seconds for which a DICOM peer may be silent."""


def tune(event: evt.Event) -> socket.socket:
    """Handles ``EVT_CONN_OPEN``, and gives the socket."""
    assert event.assoc.dul.socket and event.assoc.dul.socket.socket
    connection = event.assoc.dul.socket.socket
    connection.settimeout(TIMEOUT)  # or a peer that stalls within a message holds its thread for ever
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    return connection


class Meter:
    """Reads for an association, and breaks it off as soon as a message announces more than ``limit`` bytes.

    pynetdicom collects a whole message in memory before any handler sees it, and believes any length in a PDU.
    """

    def __init__(self, event: evt.Event, limit: int) -> None:
        self._socket, self._limit, self._count = tune(event), limit, 0
        event.assoc.dul.socket.recv = self._read  # type: ignore[method-assign, union-attr]
        event.assoc.bind(evt.EVT_DIMSE_RECV, self._reset)

    def _reset(self, _: evt.Event) -> None:
        self._count = 0

    def _read(self, nr_bytes: int) -> bytearray:
        self._count += nr_bytes
        if self._count > self._limit:
            logger.warning("Broke off a DICOM call, which is malformed or sends more than --max-upload-mb allows.")
            raise ConnectionAbortedError
        content = bytearray()
        while len(content) < nr_bytes and (part := self._socket.recv(min(nr_bytes - len(content), 2**18))):
            content += part
        return content
